"""`save` and `load`: whole models, labels of any type, and files that cannot be trusted."""

import datetime
import enum
import io
import json
import os
import uuid
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from estimators import small_table
from numpy.testing import assert_array_equal
from recorded_results import CASES
from sklearn.base import clone
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, SplineTransformer

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp.storage.files import VERSION

X, y = small_table()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.mtl"


def reloaded(model, path):
    model.save(path)
    return mtl.load(path)


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_model_is_whole(case, path):
    template, table = CASES[case]
    X, y, weights = table()
    model = clone(template).fit(X, y, weights)
    loaded = reloaded(model, path)
    assert repr(loaded) == repr(model)
    assert str(loaded.summary()) == str(model.summary())
    assert_array_equal(loaded.predict(X), model.predict(X))
    if hasattr(model, "predict_interval"):
        assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    later = X[:25].assign(task=X["task"][:25] - 1), y[:25]
    assert loaded.update(*later).coef_frame(True).equals(model.update(*later).coef_frame(True))


DAYS = pd.date_range("2026-10-23", periods=6)
LABELS = {
    "text": ["é", "<b>", "a/b", "01", "1", '"'],
    "huge": [2**70 + k for k in range(6)],
    "unsigned": np.arange(6, dtype=np.uint8),
    "floats": np.linspace(0.1, 0.6, 6, dtype=np.float32),
    "booleans": [True, False] * 3,
    "bytes": [bytes([65 + k]) for k in range(6)],
    "decimals": [Decimal(k) / 10 for k in range(6)],
    "uuids": [uuid.UUID(int=k) for k in range(6)],
    "days": DAYS,
    "dates": DAYS.date,
    "zoned": DAYS.tz_localize("Europe/Rome"),
    "offset": DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=-3))),
    "times": [datetime.time(k) for k in range(6)],
    "durations": DAYS - DAYS[0],
    "periods": pd.period_range("2026Q1", periods=6, freq="Q"),
    "bins": pd.interval_range(0, 6),
    "mixed": [1, "b", 2.5, "d", 5, "f"],
}


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("task", ["task", ["task", "half"]], ids=["one column", "two"])
def test_labels_keep_their_type(kind, task, path):
    labels = pd.Series(LABELS[kind])
    table = X.assign(task=labels.array[X["task"]], half=X["task"] % 2)
    table["level"] = pd.Categorical(labels.array[np.arange(len(X)) % 3])
    model = mtl.PooledRidge(task=task, handle_unknown="error").fit(table, y)
    loaded = reloaded(model, path)
    pd.testing.assert_frame_equal(loaded.coef_frame(), model.coef_frame())
    assert_array_equal(loaded.predict(table), model.predict(table))


@pytest.mark.parametrize(
    "feature_map", [Nystroem(n_components=8), SplineTransformer(), PolynomialFeatures()]
)
@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_feature_maps_generators_and_unnamed_columns(feature_map, generator, path):
    model = mtl.HierarchicalMTL(task=0, feature_map=feature_map, random_state=generator(1))
    loaded = reloaded(model.fit(X.to_numpy(), y), path)
    assert_array_equal(loaded.predict(X.to_numpy()), model.predict(X.to_numpy()))
    assert loaded.random_state.random() == generator(1).random()


def test_what_could_not_be_loaded_is_refused_and_the_old_file_stays(path):
    class Mine(mtl.PooledRidge):
        pass

    Shop = enum.Enum("Shop", "a b c d e f")
    good = mtl.PooledRidge().fit(X, y)
    good.save(path)
    for model, table in [
        (mtl.PooledRidge(feature_map=FunctionTransformer(lambda x: x)), X),
        (mtl.PooledRidge(), X.assign(kind=pd.Categorical(np.array(list(Shop))[X["task"]]))),
        (Mine(), X),
    ]:
        with pytest.raises(TypeError, match="be saved"):
            model.fit(table, y).save(path)
    assert_array_equal(mtl.load(path).coef_, good.coef_)


def test_a_write_that_fails_leaves_the_old_file_and_no_other(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    path.write_bytes(b"the old model")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        mtl.PooledRidge().fit(X, y).save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"the old model"]


def rewrite(path, change):
    """Apply `change` to the dictionary of the archive's members."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in change(members).items():
            archive.writestr(name, content)


def with_manifest(**entries):
    return lambda old: old | {"model.json": json.dumps(json.loads(old["model.json"]) | entries)}


def pickled_array():
    np.save(content := io.BytesIO(), np.array([print], dtype=object))
    return content.getvalue()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (with_manifest(version=VERSION + 1, library="9.0"), "version 9.0.*Upgrade"),
        (with_manifest(format="other"), "not a model"),
        (lambda old: {"sheet.xml": b""}, "not a model"),
        (with_manifest(model=[1]), "damaged"),
        (with_manifest(model={"record": {"type": "Popen", "fields": {}}}), "damaged"),
        (
            with_manifest(model={"estimator": {"type": "load", "parameters": {}, "fitted": {}}}),
            "not an estimator",
        ),
        (lambda old: old | {"0.npy": pickled_array()}, "allow_pickle"),
        (lambda old: {name: old[name] for name in old if name != "1.npy"}, "damaged"),
        (lambda old: old | {"0.npy": bytes(2**21)}, "would unpack to.*limit is 1,048,576"),
    ],
)
def test_a_file_that_is_not_ours_as_we_wrote_it_is_refused(path, change, message):
    mtl.HierarchicalMTL().fit(X, y).save(path)
    rewrite(path, change)
    with pytest.raises(ValueError, match=message):
        mtl.load(path, max_bytes=2**20)


def test_a_damaged_byte_is_caught_or_harmless(path):
    model = mtl.HierarchicalMTL().fit(X, y)
    model.save(path)
    whole, refused = path.read_bytes(), 0
    for position in range(0, len(whole), 97):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 16]) + whole[position + 1 :])
        try:
            assert_array_equal(mtl.load(path).predict_interval(X), model.predict_interval(X))
        except ValueError as error:
            assert path.name in str(error)
            refused += 1
    assert refused > len(whole) / 97 / 2
