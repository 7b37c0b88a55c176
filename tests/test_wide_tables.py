"""The shortcuts for wide tables give the models that the dense code gives."""

import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp.core.statistics import Statistics
from mtl_manifold_miqp.fitting.wide import row_quadratics

N_FEATURES = 110
GIVEN = {"alpha": 0.3, "intercept_alpha": 0.2}


@pytest.fixture(scope="module")
def table():
    """Twelve ragged tasks in two clusters, and three features that matter."""
    rng = np.random.default_rng(0)
    task = np.repeat(np.arange(12), rng.integers(1, 30, size=12))
    x = rng.normal(size=(len(task), N_FEATURES)) + 1
    y = 4 * (x[:, 0] + x[:, 1]) * (-1.0) ** task + 3 * x[:, 2] + rng.normal(size=len(task))
    return pd.DataFrame(x).add_prefix("x").assign(task=task), y


def switch_shortcuts_off(monkeypatch):
    for name, module in list(sys.modules.items()):
        if name.startswith(mtl.__name__ + ".") and "MANY_FEATURES" in vars(module):
            monkeypatch.setattr(module, "MANY_FEATURES", 10**6)


@pytest.mark.parametrize("task_weight", ["rows", "equal"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SingleTaskRidge", {}),
        ("PooledRidge", {}),
        ("FeatureLearningMTL", {}),
        ("MeanRegularizedMTL", {"coupling": 2.0}),
        ("MeanRegularizedMTL", {"coupling": 0.0}),
        ("ClusteredMTL", {"coupling": 2.0, "n_clusters": 1}),
        ("StructuredMTL", {"coupling": 2.0, "n_clusters": 1}),
        ("SparseMTL", {"max_features": N_FEATURES}),
        ("SignConstrainedMTL", {"signs": {f"x{j}": "+" for j in range(N_FEATURES)}}),
    ],
)
def test_convex_models_agree(table, monkeypatch, name, settings, task_weight):
    settings = settings | GIVEN | {"task_weight": task_weight}
    wide = getattr(mtl, name)(**settings).fit(*table)
    switch_shortcuts_off(monkeypatch)
    dense = getattr(mtl, name)(**settings).fit(*table)
    np.testing.assert_allclose(wide.coef_, dense.coef_, atol=1e-4)
    np.testing.assert_allclose(wide.intercept_, dense.intercept_, atol=1e-3)
    if hasattr(dense, "certificate_"):
        assert wide.certificate_.status == "optimal"
        assert wide.certificate_.objective == pytest.approx(dense.certificate_.objective)


def test_the_mixed_model_and_its_errors_agree(table, monkeypatch):
    wide = mtl.HierarchicalMTL(covariance="diagonal").fit(*table)
    switch_shortcuts_off(monkeypatch)
    dense = mtl.HierarchicalMTL(covariance="diagonal").fit(*table)
    np.testing.assert_allclose(wide.coef_, dense.coef_, atol=1e-3)
    np.testing.assert_allclose(wide.coef_se_, dense.coef_se_, rtol=1e-2)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("ClusteredMTL", {"n_clusters": 2, "coupling": 50.0}), ("SparseMTL", {"max_features": 3})],
)
def test_with_no_time_to_set_up_the_certificate_still_holds(table, name, settings):
    make = getattr(mtl, name)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        quick = make(**settings, **GIVEN, time_limit=1e-3).fit(*table).certificate_
    exact = make(**settings, **GIVEN, time_limit=None).fit(*table).certificate_
    assert exact.status == "optimal"
    assert 0 < quick.lower_bound <= exact.objective
    assert 1 - 1e-6 <= quick.objective / exact.objective < 1.01


def test_rows_that_the_factors_would_merge_stay_dense():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4, N_FEATURES + 2))
    values[:, -2] = 1.0
    for distance, is_dense in [(0.0, False), (1e-7, True), (1e-2, False)]:
        values[1, :-2] = values[0, :-2] + distance * rng.normal(size=N_FEATURES)
        statistics = Statistics.of(values, np.zeros(4, dtype=int), 1)
        assert (row_quadratics(statistics, 0.1, 0.1, "rows") is None) == is_dense


def test_correlated_slopes_are_still_found_with_two_rows_a_feature():
    rng, task = np.random.default_rng(0), np.arange(480) // 20
    x, weights = rng.normal(size=(480, N_FEATURES)), rng.normal(size=(24, 1))
    y = np.vecdot(x, (0.3 * weights * rng.normal(size=N_FEATURES))[task]) + rng.normal(size=480)
    X = pd.DataFrame(x).add_prefix("x").assign(task=task)
    auto, diagonal = (
        np.std(mtl.HierarchicalMTL(covariance=form).fit(X[::2], y[::2]).predict(X[1::2]) - y[1::2])
        for form in ("auto", "diagonal")
    )
    assert auto < 0.8 * diagonal
