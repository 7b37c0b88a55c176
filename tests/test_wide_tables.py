"""The shortcuts for wide tables give the models that the dense code gives."""

import pickle
import sys
import tracemalloc
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp.core.statistics import Statistics
from mtl_manifold_miqp.fitting.wide import row_quadratics
from mtl_manifold_miqp.priors.empirical_bayes import Estimate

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
        statistics = replace(statistics, gram=np.asarray(statistics.gram))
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


def category_table(n_tasks=24, n_levels=130, interaction=0.0):
    """Two slopes that vary together, and a category of common and rare levels."""
    rng = np.random.default_rng(0)
    task = np.repeat(np.arange(n_tasks), rng.integers(5, 30, size=n_tasks))
    drawn = rng.zipf(1.3, len(task) - n_levels) % n_levels
    level = rng.permutation(np.append(np.arange(n_levels), drawn))
    x = rng.normal(size=(len(task), 2))
    effects = rng.normal(size=n_levels) + interaction * rng.normal(size=(n_tasks, n_levels))
    y = x.sum(axis=1) * rng.normal(1, 1, n_tasks)[task] + effects[task, level]
    X = pd.DataFrame(x).add_prefix("x").assign(kind=pd.Categorical(level), task=task)
    return X, y + rng.normal(size=len(task))


@pytest.mark.parametrize("interaction", [0.0, 2.0])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("HierarchicalMTL", {}),
        ("HierarchicalMTL", {"fit_intercept": False, "task_weight": "equal", "common": "x0"}),
        ("AutoMTL", {}),
    ],
)
def test_a_category_of_many_levels_agrees(monkeypatch, name, settings, interaction):
    n_tasks = 14 if name == "AutoMTL" else 24  # too few for the sampler, whose draws would differ
    X, y = category_table(n_tasks, interaction=interaction)
    # Both searches go close to the top, so that where they happen to stop makes no difference.
    monkeypatch.setattr(Estimate.maximized, "__defaults__", (0.005, 300, 0.0))

    def results():
        model = getattr(mtl, name)(**settings).fit(X, y)
        population = model.population_frame().iloc[:, :2]
        return model.coef_, model.coef_se_, model.predict_interval(X[:30]), population

    sparse = results()
    switch_shortcuts_off(monkeypatch)
    for found, expected in zip(sparse, results(), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("name", ["SingleTaskRidge", "MeanRegularizedMTL", "AutoMTL"])
def test_a_fit_forms_no_matrix_for_each_task(name):
    X, y = category_table(n_tasks=200, n_levels=300)
    model = getattr(mtl, name)().fit(*category_table())  # loads the compiled code
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 300**2 * 8


def test_a_wide_model_is_saved_pickled_and_updated(table, tmp_path):
    X, y = table
    model = mtl.HierarchicalMTL(covariance="diagonal").fit(X[::2], y[::2])
    copies = [pickle.loads(pickle.dumps(model))]
    model.save(tmp_path / "model.mtl")
    copies.append(mtl.load(tmp_path / "model.mtl"))
    for copy in copies:
        np.testing.assert_array_equal(copy.predict_interval(X[::2]), model.predict_interval(X[::2]))
        updated = (each.update(X[1:40:2], y[1:40:2]) for each in (copy, model))
        np.testing.assert_array_equal(*(each.coef_se_ for each in updated))


def test_a_wide_model_keeps_no_row_of_the_table(table):
    X, y = table
    model = mtl.SingleTaskRidge(**GIVEN, standardize=False, fit_intercept=False).fit(X, y)
    kept = model._fitted.statistics.gram.rows[..., 0]
    in_company = X.groupby("task")["x0"].transform("size") > 1
    assert not np.isclose(kept.reshape(-1, 1), X["x0"][in_company].to_numpy(), rtol=1e-9).any()


@pytest.mark.parametrize("n_tasks", [12, 2])  # with two, the partitions add up to dense matrices
def test_wide_partitions_add_up(table, n_tasks):
    X, y = table
    whole = X.assign(task=X["task"] % n_tasks, y=y).sample(
        frac=1, random_state=0, ignore_index=True
    )
    fits = [
        mtl.MeanRegularizedMTL().fit(frame.drop(columns="y"), frame["y"])
        for frame in (whole, dd.from_pandas(whole, npartitions=4))
    ]
    np.testing.assert_allclose(*(fit.coef_ for fit in fits), atol=1e-8)


def rare_levels(n_levels, n_rows, slopes):
    """Tasks with these slopes and a category whose effects are common. Every other row is new."""
    rng, task = np.random.default_rng(0), np.arange(2 * n_rows * len(slopes)) // (2 * n_rows)
    x, level = rng.normal(size=(len(task), slopes.shape[1])), rng.integers(n_levels, size=len(task))
    y = np.vecdot(x, slopes[task]) + rng.normal(size=n_levels)[level] + rng.normal(size=len(task))
    X = pd.DataFrame(x).add_prefix("x").assign(kind=pd.Categorical(level), task=task)
    return (X[::2], y[::2]), (X[1::2], y[1::2])


@pytest.mark.parametrize(
    ("n_levels", "simpler"), [(300, {"common": "kind"}), (700, {"covariance": "diagonal"})]
)
def test_correlated_slopes_do_not_free_the_correlations_of_rare_levels(n_levels, simpler):
    slopes = np.random.default_rng(1).normal(1, 0.7, size=(80, 1)).repeat(4, axis=1)
    training, (X, y) = rare_levels(n_levels, 12, slopes)
    found, told = (
        mtl.HierarchicalMTL(**settings, handle_unknown="ignore").fit(*training).predict(X) - y
        for settings in ({}, simpler)
    )
    assert found.std() < 1.02 * told.std()


def test_levels_that_tasks_like_along_one_direction_still_vary():
    (X, y), _ = rare_levels(120, 20, np.ones((150, 1)))
    rng = np.random.default_rng(1)
    tastes, traits = rng.normal(size=150), rng.normal(size=120)
    liking = 1.5 * tastes[X["task"]] * traits[X["kind"].to_numpy()]
    coef = mtl.HierarchicalMTL().fit(X, y + liking).coef_frame()
    level = np.abs(traits).argmax()
    assert abs(np.corrcoef(coef[f"kind={level}"], tastes)[0, 1]) > 0.5


@pytest.mark.parametrize(("spread", "has_shape"), [(0.0, False), (3.0, True)])
def test_common_levels_neither_hide_a_shape_nor_make_one(spread, has_shape):
    slopes = np.random.default_rng(1).normal(1, 0.5, size=(60, 3))
    training, _ = rare_levels(550, 20, slopes + spread * np.eye(3)[np.arange(60) % 3])
    model = mtl.AutoMTL(common="kind").fit(*training)
    assert any(prior.axes is not None for _, prior in model._fitted.core.members) == has_shape
