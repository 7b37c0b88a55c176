"""The generators, the download path (against a mock) and the loaded tables."""

import hashlib
from pathlib import Path
from urllib.error import URLError

import numpy as np
import pytest

from mtl_manifold_miqp import datasets
from mtl_manifold_miqp.datasets.real import _Source

GENERATORS = [getattr(datasets, name) for name in datasets.__all__ if name.startswith("make_")]
CONTENT = b"task,x,y\n"
GOOD, DOWN, WRONG = (f"http://localhost/{name}" for name in ("good", "down", "wrong"))


@pytest.mark.parametrize("make", GENERATORS)
def test_generators_share_one_convention(make):
    tasks = make(n_tasks=3, n_rows=[1, 2, 3000], noise=0.7, random_state=4)
    X, y = make(n_tasks=3, n_rows=[1, 2, 3000], noise=0.7, random_state=4, return_X_y=True)
    assert X.equals(tasks.data) and y.equals(tasks.target)
    assert X.groupby("task").size().tolist() == [1, 2, 3000]
    residual = y - np.vecdot(X.drop(columns="task").to_numpy(), tasks.coef[X["task"]])
    assert residual.std() == pytest.approx(0.7, rel=0.05)
    np.testing.assert_array_equal(make(n_tasks=3, random_state=4).coef, tasks.coef)
    assert not np.allclose(make(n_tasks=3, random_state=5).coef, tasks.coef)


@pytest.mark.parametrize(
    "bad", [{"n_rows": 0}, {"n_rows": 2.5}, {"n_rows": [1, 2]}, {"n_tasks": 0}, {"noise": -1}]
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        datasets.make_curve_tasks(**bad)


def test_planted_structure():
    mixed = datasets.make_cluster_sign_tasks()
    assert (np.sign(mixed.coef[:, 5:11]) == np.sign(mixed.coef[0, 5:11])).all()
    assert all(mixed.coef[mixed.labels == k, :5].std(axis=0).max() < 0.25 for k in range(3))
    sparse = datasets.make_sparse_tasks()
    assert sparse.support.sum() == 10 and (sparse.coef.any(axis=0) == sparse.support).all()
    clustered = datasets.make_clustered_tasks()
    offsets = clustered.coef - clustered.centers[clustered.labels]
    assert offsets.std() == pytest.approx(0.05, rel=0.1)
    assert np.linalg.matrix_rank(datasets.make_curve_tasks().coef) == 8


@pytest.fixture
def requests(monkeypatch, tmp_path):
    """Replace the network with three canned answers, and list the addresses asked for."""
    asked = []

    def retrieve(url, path):
        asked.append(url)
        if url not in (GOOD, WRONG):
            raise URLError("no route")
        Path(path).write_bytes(CONTENT if url == GOOD else b"something else")

    monkeypatch.setattr("sklearn.datasets._base.urlretrieve", retrieve)
    monkeypatch.setenv("MTL_DATA_HOME", str(tmp_path / "cache"))
    return asked


def source(*urls):
    return _Source("table.csv", hashlib.sha256(CONTENT).hexdigest(), urls)


def test_addresses_are_tried_in_turn_and_the_file_is_cached(requests):
    for _ in range(2):
        assert source(DOWN, WRONG, GOOD).fetch().read_bytes() == CONTENT
    assert requests == [DOWN, WRONG, GOOD]


def test_a_failed_download_says_what_to_do(requests, tmp_path):
    with pytest.raises(OSError, match=r"(?s)table\.csv.*MTL_DATA_HOME.*no route.*checksum"):
        source(DOWN, WRONG).fetch()
    assert not list((tmp_path / "cache").iterdir())


def test_a_damaged_file_is_replaced(requests):
    source(GOOD).fetch().write_bytes(b"damaged")
    with pytest.warns(UserWarning, match="checksum"):
        assert source(GOOD).fetch().read_bytes() == CONTENT


def test_the_default_cache_is_in_the_home_folder(requests, monkeypatch, tmp_path):
    monkeypatch.delenv("MTL_DATA_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    assert source(GOOD).fetch().parent == tmp_path / ".cache" / "mtl_manifold_miqp"


@pytest.mark.parametrize(
    ("name", "n_rows", "n_features", "n_tasks"),
    [
        ("school", 15362, 27, 139),
        ("parkinsons", 5875, 19, 42),
        ("insurance", 1338, 5, 4),
        ("computer", 3800, 13, 190),
    ],
)
def test_real_tables(real_data, name, n_rows, n_features, n_tasks):
    X, y = real_data(name)
    assert X.shape == (n_rows, n_features + 1) and y.shape == (n_rows,)
    assert X["task"].nunique() == n_tasks
    assert (X.nunique() > 1).all()
    assert np.uint8 not in [*X.dtypes, y.dtype]
    assert "A task is a" in " ".join(getattr(datasets, f"fetch_{name}")().DESCR.split())


def test_neither_parkinsons_target_is_a_feature(real_data):
    X, total = real_data("parkinsons")
    same, motor = datasets.fetch_parkinsons(target="motor", return_X_y=True)
    assert same.equals(X) and not X.columns.str.contains("UPDRS").any()
    assert motor.mean() < total.mean()
    with pytest.raises(ValueError, match="motor"):
        datasets.fetch_parkinsons(target="both")
