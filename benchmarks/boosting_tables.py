"""The 21 real tables of the boosting benchmark, and their random and time-ordered splits.

The list was fixed before any model was run. `BoostedMTL` was developed on `DEVELOPMENT` alone.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import real_tables
from awkward_tables import FOLDS, TABLES, RealTable, Split, deal_folds, wages_in_dollars

WANTED_TEST_ROWS = 600  # a smaller table has more of its random folds held out in turn


class Table(NamedTuple):
    load: Callable[[], tuple[pd.DataFrame, np.ndarray]]
    time: str | None = None  # the feature that orders a task's rows


def with_years(table: pd.DataFrame) -> pd.DataFrame:
    return wages_in_dollars(table).assign(year=np.arange(len(table)) % 7)


def with_seasons(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(season=table.groupby("id").cumcount())


def panel(source, task, target, time, numbers="", categories="", prepare=pd.DataFrame.copy):
    table = RealTable(source, task, target, f"{time} {numbers}", categories, prepare)
    return Table(table.load, time)


DEVELOPMENT = {
    "parkinsons": Table(partial(real_tables.load, "parkinsons"), "test_time"),
    "insurance": Table(partial(real_tables.load, "insurance")),
    "computer": Table(partial(real_tables.load, "computer")),
    "cheese": Table(partial(real_tables.load, "cheese")),
    "Hedonic": Table(TABLES["Hedonic"].load),
    "ChickWeight": Table(TABLES["ChickWeight"].load, "Time"),
    "sleepstudy": Table(TABLES["sleepstudy"].load, "Days"),
    "gapminder": Table(TABLES["gapminder"].load, "year"),
    "Cigar": panel("plm::Cigar", "state", "sales", "year", "price ndi pimin"),
    "Produc": panel("plm::Produc", "state", "gsp", "year", "pcap pc emp unemp"),
    "Gasoline": panel("plm::Gasoline", "country", "lgaspcar", "year", "lincomep lrpmg lcarpcap"),
    "EmplUK": panel("plm::EmplUK", "firm", "emp", "year", "wage capital output", "sector"),
    "Wages": panel(
        "plm::Wages", "worker", "wage", "year", "exp wks ed", "sex union bluecol", with_years
    ),
    "Milk": panel("nlme::Milk", "Cow", "protein", "Time", categories="Diet"),
}
UNSEEN = {
    "Exam": Table(TABLES["Exam"].load),
    "dietox": Table(TABLES["dietox"].load, "Time"),
    "Crime": panel("plm::Crime", "county", "crmrte", "year", "prbarr prbconv polpc", "region smsa"),
    "Guns": panel("AER::Guns", "state", "violent", "year", "prisoners income density", "law"),
    "Males": panel("plm::Males", "nr", "wage", "year", "school exper", "union ethn married"),
    "Soybean": panel("nlme::Soybean", "Plot", "weight", "Time", "", "Variety Year"),
    "RiceFarms": panel(
        "plm::RiceFarms",
        "id",
        "goutput",
        "season",
        "size seed urea totlabor",
        "varieties region",
        with_seasons,
    ),
}
ALL = DEVELOPMENT | UNSEEN


def held_out(X: pd.DataFrame, time: str | None) -> list[np.ndarray]:
    """Masks of a quarter of each task's rows: the latest, or random folds if `time` is None."""
    if time is None:
        count = min(int(np.ceil(WANTED_TEST_ROWS * FOLDS / len(X))), FOLDS)
        return [deal_folds(X["task"], seed=0) == fold for fold in range(count)]
    times = X.groupby("task")[time]
    latest = times.rank(method="min") > np.floor(0.75 * times.transform("size")).clip(lower=1)
    return [latest.to_numpy()]


def splits(name: str, time: str | None) -> list[Split]:
    X, y = ALL[name].load()
    y = np.asarray(y, dtype=float)
    return [Split(X[~test], y[~test], X[test], y[test]) for test in held_out(X, time)]


def cases(names) -> list[tuple[str, str | None]]:
    """Each table with None, for a random split, and with its time column if it has one."""
    return [(name, time) for name in names for time in dict.fromkeys([None, ALL[name].time])]
