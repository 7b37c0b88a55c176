"""The time of every public call, on a small table and a large one.

    python benchmarks/calls.py [SUBJECT ...] [--seed N]

A subject is an estimator's name, or one of import, datasets, splitters, compare and plot. A run of
them all writes `results/calls.csv`, which the page "Call benchmarks" shows. Times are CPU seconds
on one thread, with compiled code warm.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import write_results
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp.core import compilation

N_TASKS = {"small": 40, "large": 3000}
MEAN_ROWS = 30
ALTERNATIVES = 3  # in each choice set
NUMERIC = ["price", "display", "income", "distance", "week"]
QUIET = {"verbose": False, "n_jobs": 1}


@dataclass(frozen=True, eq=False)
class Table:
    """Rows to fit. Those of a tenth of the tasks serve again for `adapt` and `update`."""

    X: pd.DataFrame
    y: np.ndarray

    @property
    def again(self):
        is_again = self.X["task"].str.endswith("0").to_numpy()
        return self.X[is_again], self.y[is_again]

    @property
    def new_tasks(self):
        X, y = self.again
        return X.assign(task="new " + X["task"]), y


def shops(n_tasks, seed):
    """Shuffled rows with text labels, log-normal task sizes, a category and a skewed feature."""
    rng = np.random.default_rng(seed)
    n_sets = np.ceil(MEAN_ROWS / ALTERNATIVES * rng.lognormal(-0.5, 1, n_tasks)).astype(int)
    set_tasks = rng.permutation(np.arange(n_tasks).repeat(n_sets))
    tasks = set_tasks.repeat(ALTERNATIVES)
    x, kinds = rng.normal(size=(len(tasks), len(NUMERIC))), rng.integers(4, size=len(tasks))
    x[:, 2] = rng.lognormal(0, 0.5, len(tasks))
    weights = [-0.6, 0.4, 0.2, 0.0, 0.1] + [0.3, 0.2, 0.1, 0, 0] * rng.normal(size=(n_tasks, 5))
    signal = np.vecdot(x, weights[tasks]) + 0.2 * kinds + 0.3 * np.cos(2 * x[:, 3])
    X = pd.DataFrame(x, columns=NUMERIC).assign(
        season=pd.Categorical.from_codes(kinds, ["spring", "summer", "autumn", "winter"]),
        task=[f"shop {task}" for task in tasks],
    )
    return Table(X, signal + 0.5 * rng.normal(size=n_tasks)[tasks] + rng.normal(size=len(tasks)))


def as_choices(table):
    utilities = table.y.reshape(-1, ALTERNATIVES)
    is_chosen = utilities == utilities.max(axis=1, keepdims=True)
    sets = np.arange(len(table.y)) // ALTERNATIVES
    return Table(table.X.assign(choice_set=sets), is_chosen.ravel().astype(int))


def as_counts(table):
    return Table(table.X, np.floor(np.exp(table.y.clip(max=8) / 2)))


def with_regions(table):
    regions = pd.util.hash_array(table.X["task"].to_numpy(object)) % 12
    return Table(table.X.assign(region=[f"region {region}" for region in regions]), table.y)


@dataclass(frozen=True)
class Case:
    """An estimator at its defaults, and how the table is adapted to it."""

    estimator: Callable
    prepare: Callable = lambda table: table


def cases():
    linear = partial(mtl.HierarchicalMTL, **QUIET)
    special = {
        "HierarchicalMTL, groups": Case(partial(linear, groups="region"), with_regions),
        "BoostedMTL": Case(lambda: mtl.BoostedMTL(linear())),
        "MultiTaskClassifier": Case(
            lambda: mtl.MultiTaskClassifier(linear()),
            lambda table: Table(table.X, np.where(table.y > 0.5, "yes", "no")),
        ),
        "MultiTaskGLM": Case(lambda: mtl.MultiTaskGLM(linear()), as_counts),
        "MultiTaskChoice": Case(
            lambda: mtl.MultiTaskChoice(linear(), choice_set="choice_set"), as_choices
        ),
    }
    estimators = [name for name in mtl.__all__ if hasattr(getattr(mtl, name), "fit")]
    return {name: Case(partial(getattr(mtl, name), **QUIET)) for name in estimators} | special


def cpu_seconds(call):
    """The time of `call()`, which is made again if it had to compile a kernel."""
    compiling, started = compilation._watch.seconds, time.process_time()
    call()
    seconds = time.process_time() - started
    return seconds if compilation._watch.seconds == compiling else cpu_seconds(call)


def read_attributes(model):
    for name in dir(model):
        if name.endswith("_") and not name.startswith("_"):
            getattr(model, name, None)


def estimator_calls(model, table, path):
    """Each call of `model`, by name. The first of them fits it."""
    rows = table.X, table.y
    arguments = {
        "fit": rows,
        "predict": rows[:1],
        "predict_proba": rows[:1],
        "decision_function": rows[:1],
        "predict_interval": rows[:1],
        "score": rows,
        "adapt": table.new_tasks,
        "update": table.again,
        "coef_frame": (),
        "standard_errors": (),
        "population_frame": (),
        "variance_frame": (),
        "membership_frame": (),
        "contrast": ({"price": 1, "display": -1},),
        "save": (path,),
    }
    for name, values in arguments.items():
        if hasattr(model, name):
            yield name, partial(getattr(model, name), *values)
    yield "load", partial(mtl.load, path)
    yield "summary", lambda: str(model.summary())
    yield "fitted attributes", partial(read_attributes, model)
    one = table.X[: ALTERNATIVES if "choice_set" in table.X else 1]
    for name in "predict", "predict_interval":
        if hasattr(model, name):
            yield f"{name}, one row", partial(getattr(model, name), one)
    if "region" in table.X:
        yield "group_frame", partial(model.group_frame, "region")
        yield (
            "interval of the population's mean",
            partial(model.predict_interval, table.X, kind="mean", population=True),
        )


def dataset_calls(table):
    for name in mtl.datasets.__all__:
        if name.startswith("make_"):
            yield name, partial(getattr(mtl.datasets, name), n_tasks=table.X["task"].nunique())


def splitter_calls(table):
    for splitter in mtl.WithinTaskKFold(), mtl.WithinTaskTimeSplit("week"):
        yield type(splitter).__name__, lambda splitter=splitter: list(splitter.split(table.X))


def drawn(plot, *arguments):
    plot(*arguments)
    plt.gcf().canvas.draw()
    plt.close("all")


def plot_calls(table, fitted, comparison):
    mixed, separate, rows = fitted("HierarchicalMTL"), fitted("SingleTaskRidge"), (table.X, table.y)
    arguments = {
        "coefficients": (mixed,),
        "comparison": (comparison,),
        "fitted_lines": (mixed, *rows, "price"),
        "intervals": (mixed, "price"),
        "manifold": (fitted("ManifoldMTL"),),
        "residuals": (mixed, *rows),
        "search": (fitted("SparseMTL"),),
        "shared_effect": (fitted("BoostedMTL"), table.X, "distance"),
        "shrinkage": (mixed, separate, "price"),
        "task_errors": (mixed, separate, *rows),
        "tuning": (separate,),
    }
    for name in mtl.plot.__all__:
        yield name, partial(drawn, getattr(mtl.plot, name), *arguments[name])


def subjects(table, folder):
    """For each subject, a function that gives its calls. Fits are shared between subjects."""
    models = {name: case.estimator() for name, case in cases().items()}

    def fitted(name):
        model = models[name]
        return model if model.__sklearn_is_fitted__() else model.fit(table.X, table.y)

    compare, comparisons = partial(mtl.compare, table.X, table.y, **QUIET), []

    def calls_of(name, case):
        return estimator_calls(models[name], case.prepare(table), Path(folder, "model"))

    return {name: partial(calls_of, name, case) for name, case in cases().items()} | {
        "datasets": partial(dataset_calls, table),
        "splitters": partial(splitter_calls, table),
        "compare": lambda: [("compare", lambda: comparisons.append(compare()))],
        "plot": lambda: plot_calls(table, fitted, comparisons[-1] if comparisons else compare()),
    }


def import_rows():
    """Each statement in a new process, at its best of three."""
    script = "import time; t = time.process_time(); {}; print(time.process_time() - t)"
    for name in None, "AutoMTL", "ClusteredMTL", "load", "plot":
        statement = f"from {mtl.__name__} import {name}" if name else f"import {mtl.__name__}"
        command = [sys.executable, "-c", script.format(statement)]
        seconds = min(float(subprocess.check_output(command)) for _ in range(3))
        yield {"subject": "import", "call": name or "the package", "cpu_seconds": seconds}


def timed_rows(size, seed, chosen):
    table = shops(N_TASKS[size], seed)
    shape = {"size": size, "tasks": N_TASKS[size], "rows": len(table.y), "seed": seed}
    with tempfile.TemporaryDirectory() as folder:
        for subject, calls in subjects(table, folder).items():
            for name, call in calls() if subject in chosen or not chosen else []:
                yield {"subject": subject, "call": name, "cpu_seconds": cpu_seconds(call)} | shape


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("subjects", nargs="*", metavar="SUBJECT", help="default: all")
    parser.add_argument("--seed", type=int, default=int(time.time()), help="default: a fresh one")
    arguments = parser.parse_args()
    chosen = arguments.subjects
    if unknown := set(chosen) - {"import", *subjects(shops(1, 0), "")}:
        parser.error(f"no subject {', '.join(unknown)}")

    warnings.simplefilter("ignore", ConvergenceWarning)
    plt.switch_backend("agg")
    threadpool_limits(1)
    list(timed_rows("small", 0, chosen))  # loads the modules and the compiled code
    sections = [import_rows()] if "import" in chosen or not chosen else []
    sections += [timed_rows(size, arguments.seed, chosen) for size in N_TASKS]
    rows = []
    for row in chain(*sections):
        rows.append(row)
        print(f"{row['cpu_seconds']:8.3f}", row.get("size", ""), row["subject"], row["call"])
    if not chosen:
        write_results("calls", pd.DataFrame(rows).convert_dtypes())


if __name__ == "__main__":
    main()
