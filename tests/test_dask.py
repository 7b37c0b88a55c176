"""Dask input on every scheduler, a local cluster among them, against the in-memory result."""

import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from estimators import build, small_table
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.kernel_approximation import Nystroem

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp.inputs.partitions import refuse_target_in, scoring_columns

pytestmark = pytest.mark.xdist_group("dask")
X, y = small_table(sizes=[1, *range(8, 19)])
TABLE = X.assign(
    task="store " + X["task"].astype(str),
    brand=np.where(X.index < 5, "rare", np.where(X.index % 2, "a", "b")),
    sales=y,
    weight=X.index % 4,
).sample(frac=1, random_state=0, ignore_index=True)
COLUMNS = ["task", "price", "promo", "brand"]


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers:
        yield workers


@pytest.fixture
def client(cluster):
    with Client(cluster) as connection:
        yield connection


def fit(table, variant, **parameters):
    return build(variant, **parameters).fit(table[COLUMNS], table["sales"], table["weight"])


@pytest.mark.parametrize(
    ("variant", "parameters"),
    [
        ("clustered", {}),
        ("auto", {}),
        ("mean", {"feature_map": Nystroem(n_components=8, random_state=0)}),
    ],
)
def test_tuned_fit_and_predict_match_memory(client, variant, parameters):
    spread = dd.from_pandas(TABLE, npartitions=5)
    model, expected = fit(spread, variant, **parameters), fit(TABLE, variant, **parameters)
    assert list(model.tasks_) == list(expected.tasks_)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    known = TABLE["task"].isin(model.tasks_)
    predicted = model.predict(spread[spread["task"].isin(list(model.tasks_))]).compute()
    assert_allclose(predicted, expected.predict(TABLE[known]), atol=1e-5)


def test_empty_partitions_and_adapt(client):
    ordered = TABLE.sort_values("task", ignore_index=True)
    spread, is_old = dd.from_pandas(ordered, npartitions=4), ordered["task"] < "store 4"
    models = [
        fit(old, "mean").adapt(new[COLUMNS], new["sales"])
        for old, new in [(spread[spread["task"] < "store 4"], spread), (ordered[is_old], ordered)]
    ]
    pd.testing.assert_frame_equal(*(model.coef_frame() for model in models), check_index_type=False)


def test_an_error_on_a_worker_names_the_column(client):
    spread = dd.from_pandas(TABLE.assign(price=TABLE["price"].shift(9)), npartitions=3)
    with pytest.raises(ValueError, match="'price' has"):
        fit(spread, "single")


def test_compare_on_the_dask_backend(client):
    models = [build("single"), build("mean")]
    with parallel_config(backend="dask"):
        remote = mtl.compare(X, y, estimators=models, cv=2)
    assert_allclose(remote["rmse"], mtl.compare(X, y, estimators=models, cv=2)["rmse"])


def test_a_worker_lost_part_way(client, tmp_path):
    def die_on_second_reading(partition, partition_info=None):
        if partition_info and partition_info["number"] == 2:
            with open(tmp_path / "readings", "a") as log:
                log.write("x")
            if (tmp_path / "readings").read_text() == "xx":
                os._exit(1)
        return partition

    spread = dd.from_pandas(TABLE, npartitions=5)
    model = fit(spread.map_partitions(die_on_second_reading, meta=spread), "mean")
    assert len((tmp_path / "readings").read_text()) > 2
    assert_allclose(model.coef_, fit(TABLE, "mean").coef_, atol=1e-9)


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as processes:
        yield processes


@pytest.fixture(params=["synchronous", "threads", "processes", "distributed"])
def scheduler(request):
    settings = {"scheduler": request.param}
    if request.param == "distributed":
        settings = {"scheduler": request.getfixturevalue("client")}
    if request.param == "processes":
        settings["pool"] = request.getfixturevalue("pool")
    with dask.config.set(settings):
        yield


def in_pieces(data, *cuts, restart=True):
    """A collection of its own, with unknown divisions."""
    pieces = [data.iloc[rows] for rows in np.split(np.arange(len(data)), cuts)]
    pieces = [piece.reset_index(drop=True) if restart else piece for piece in pieces]
    return dd.from_delayed([dask.delayed(piece) for piece in pieces], meta=data.iloc[:0])


def columns_of(table):
    return table[COLUMNS], table["sales"], table["weight"]


def cut(table, *cuts, restart=True):
    parts = zip(columns_of(table), cuts, strict=True)
    return [in_pieces(data, *own, restart=restart) for data, own in parts]


def stirred(partition):
    """Another order each time, and no trace of it in the index."""
    return partition.sample(frac=1, random_state=np.random.default_rng(), ignore_index=True)


def merged(table):
    stores = dd.from_pandas(TABLE[["task"]].drop_duplicates(), npartitions=2)
    return table.merge(stores, on="task", broadcast=False)


LAYOUTS = {
    "restarting index": lambda t: cut(t, [40, 80], [40, 80], [40, 80]),
    "one repeated label": lambda t: cut(t.set_axis([7] * len(t)), [9], [9], [50], restart=False),
    "other cuts": lambda t: cut(t, [40, 80], [20, 60, 100], []),
    "the same sizes in another order": lambda t: cut(t, [40], [len(t) - 40], [40]),
    "empty partitions": lambda t: cut(t, [0, 50, 50, 999], [30, 30, 999], [0, 0], restart=False),
    "known divisions": lambda t: [dd.from_pandas(d, k) for k, d in enumerate(columns_of(t), 2)],
    "shuffled": lambda t: columns_of(dd.from_pandas(t, 3).shuffle("task", ignore_index=True)),
    "merged": lambda t: columns_of(merged(dd.from_pandas(t, 3))),
    "stirred": lambda t: columns_of(in_pieces(t, 70).map_partitions(stirred)),
}
KEPT = TABLE.assign(weight=TABLE["weight"] + 1)


def given():
    return build("mean", alpha=0.01, coupling=0.5, intercept_alpha=0.1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_are_paired_by_position(scheduler, layout):
    lazy, expected = LAYOUTS[layout](KEPT), given().fit(*columns_of(KEPT))
    assert_allclose(given().fit(*lazy).coef_, expected.coef_, atol=1e-9)
    target, predicted, weights = scoring_columns(*lazy, expected.predict)
    squares = (KEPT["sales"] - expected.predict(KEPT)) ** 2
    assert_allclose(weights @ (target - predicted) ** 2, KEPT["weight"] @ squares)


def test_adapt_and_the_classifier_pair_by_position(scheduler):
    model = given().fit(*columns_of(KEPT[KEPT["task"] != "store 5"]))
    adapted = model.adapt(*LAYOUTS["other cuts"](KEPT))
    assert_allclose(adapted.coef_, model.adapt(*columns_of(KEPT)).coef_, atol=1e-9)
    table = KEPT.assign(sales=np.where(KEPT["sales"] > -1, "high", "low"))
    forms = LAYOUTS["the same sizes in another order"](table), columns_of(table)
    assert_allclose(*(mtl.MultiTaskClassifier(given()).fit(*f).coef_ for f in forms), atol=1e-6)


def test_rows_that_cannot_be_paired_are_refused(scheduler):
    features, table = in_pieces(KEPT[COLUMNS], 70, restart=False), dd.from_pandas(KEPT, 3)
    swapped = KEPT["sales"].iloc[np.r_[69:-1:-1, 70 : len(KEPT)]]
    for lazy, target, message in [
        (features, in_pieces(KEPT["sales"][::-1], 70, restart=False), "different orders"),
        (features, in_pieces(swapped, 70, restart=False), "different orders"),
        (features, in_pieces(KEPT["sales"][1:], 70), "144 rows, but y has 143"),
        (merged(table)[COLUMNS], table["sales"], "same shuffle, merge or sort"),
        (merged(table)[COLUMNS], merged(table)["sales"].persist(), "same shuffle, merge or sort"),
        (merged(table)[COLUMNS].persist(), merged(table)["sales"].persist(), "same shuffle"),
        (table, table["sales"], "'sales' of X is the target"),
    ]:
        with pytest.raises(ValueError, match=message):
            given().fit(lazy, target)
    with pytest.raises(ValueError, match="'brand' of X is the target"):
        refuse_target_in(table, table["brand"])


@pytest.mark.parametrize("layout", ["restarting index", "empty partitions", "merged"])
def test_lazy_predictions_line_up_with_the_table(scheduler, layout):
    model, lazy = build("hierarchical").fit(*columns_of(KEPT)), LAYOUTS[layout](KEPT)[0]
    low, high = model.predict_interval(lazy)
    got = lazy.assign(middle=model.predict(lazy), low=low, high=high).compute()
    assert len(got) == len(KEPT)
    assert_allclose(got["middle"], model.predict(got))
    assert_allclose(got[["low", "high"]].T, model.predict_interval(got))


def test_only_the_columns_in_use_are_read_from_parquet(tmp_path, monkeypatch):
    dd.from_pandas(KEPT.assign(unused=0), 6).to_parquet(tmp_path)
    seen, read = set(), pq.ParquetFile.read

    def spy(self, *args, **options):
        table = read(self, *args, **options)
        seen.update(table.column_names)
        return table

    monkeypatch.setattr(pq.ParquetFile, "read", spy)
    model = given().fit(*columns_of(dd.read_parquet(tmp_path)))
    assert_allclose(model.coef_, given().fit(*columns_of(KEPT)).coef_, atol=1e-9)
    assert "sales" in seen
    assert "unused" not in seen


def test_no_thread_looks_up_tasks_in_a_half_built_index(monkeypatch):
    """In some versions of pandas, an index finds nothing while it builds its hash table."""
    get_indexer, builders = pd.Index.get_indexer, {}

    def slow_to_build(index, labels, *args, **kwargs):
        positions, thread = get_indexer(index, labels, *args, **kwargs), threading.get_ident()
        if builders.setdefault(id(index), thread) != thread:
            return np.full_like(positions, -1)
        time.sleep(0.01)
        builders.pop(id(index), None)
        return positions

    rng = np.random.default_rng(0)
    table = pd.DataFrame({"task": np.arange(240) % 6, "x": rng.normal(size=240)})
    table["y"] = table["task"] * table["x"] + rng.normal(size=240)
    model = mtl.SingleTaskRidge(alpha=0.1, intercept_alpha=0.1)
    expected = model.fit(table[["task", "x"]], table["y"]).coef_
    parts = dd.from_pandas(table, npartitions=8)
    monkeypatch.setattr(pd.Index, "get_indexer", slow_to_build)
    with dask.config.set(scheduler="threads", num_workers=4):
        assert_allclose(model.fit(parts[["task", "x"]], parts["y"]).coef_, expected)
