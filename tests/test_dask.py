"""Dask input on a two-worker cluster on this machine, against the in-memory result."""

import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from estimators import build, small_table
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.kernel_approximation import Nystroem

import mtl_manifold_miqp as mtl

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
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        yield c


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
