"""HierarchicalMTL, posterior ManifoldMTL and the error bars that they share."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from boosting_tables import splits
from sklearn.metrics import root_mean_squared_error

from mtl_manifold_miqp import AutoMTL, HierarchicalMTL, ManifoldMTL, SingleTaskRidge, datasets, load
from mtl_manifold_miqp.inputs.reading import Preparation
from mtl_manifold_miqp.priors import learning
from mtl_manifold_miqp.priors.marginal import sample_tasks
from mtl_manifold_miqp.priors.shapes import ShapeSearch

MODELS = [HierarchicalMTL, ManifoldMTL, AutoMTL]
FORMS = ["auto", "isotropic", "diagonal", "full", "ml", "reml"]


def split(X, y, n_rows):
    training = X.groupby("task").cumcount() < n_rows
    return (X[training], y[training]), (X[~training], y[~training])


def error(model, X, y):
    return root_mean_squared_error(y, model.predict(X))


def coverage(model, X, y, level=0.9):
    low, high = model.predict_interval(X, level)
    return np.mean((low <= y) & (y <= high))


@pytest.fixture(scope="module")
def small():
    return datasets.make_similar_tasks(n_tasks=8, n_features=3, n_rows=9, return_X_y=True)


@pytest.fixture(scope="module")
def bent():
    X, y = datasets.make_curve_tasks(n_tasks=50, n_features=4, n_rows=8, return_X_y=True)
    return X, y, ManifoldMTL().fit(X, y)


@pytest.mark.parametrize("form", ["ml", "reml"])
def test_textbook_forms_match_statsmodels_on_sleepstudy(real_data, form):
    mixed = pytest.importorskip("statsmodels.regression.mixed_linear_model")
    X, y = real_data("sleepstudy")
    columns = np.column_stack([X["days"], np.ones(len(X))])
    theirs = mixed.MixedLM(y.to_numpy(), columns, X["task"], columns).fit(reml=form == "reml")
    ours = HierarchicalMTL(covariance=form).fit(X, y)

    np.testing.assert_allclose(ours.prior_mean_, theirs.fe_params, rtol=1e-5)
    np.testing.assert_allclose(ours.prior_mean_se_, theirs.bse_fe, rtol=1e-3)
    np.testing.assert_allclose(ours.prior_covariance_, theirs.cov_re, rtol=5e-3)
    np.testing.assert_allclose(ours.noise_std_**2, theirs.scale, rtol=1e-3)
    effects = np.array([theirs.random_effects[task] for task in ours.tasks_])
    np.testing.assert_allclose(ours.coef_frame(True), theirs.fe_params + effects, atol=0.02)

    default = HierarchicalMTL().fit(X, y)
    assert (abs(default.prior_mean_ - theirs.fe_params) < 0.3 * theirs.bse_fe).all()


@pytest.mark.parametrize("name", ["school", "computer", "parkinsons", "cheese", "radon"])
def test_intervals_cover_real_rows(real_data, name):
    X, y = real_data(name)
    order = np.random.default_rng(11).permutation(len(X))
    training, test = split(X.iloc[order], y.iloc[order], 10)
    assert 0.87 < coverage(HierarchicalMTL().fit(*training), *test) < 0.93


@pytest.mark.parametrize("make", [datasets.make_curve_tasks, datasets.make_clustered_tasks])
def test_the_curved_prior_is_far_better_than_the_full_mixed_model(make):
    training, test = split(*make(n_rows=25, random_state=11, return_X_y=True), 5)
    curved, mixed = ManifoldMTL().fit(*training), HierarchicalMTL(covariance="full").fit(*training)
    assert error(curved, *test) < 0.65 * error(mixed, *test)
    assert 0.87 < coverage(curved, *test) < 0.93


def test_a_surface_is_told_from_a_curve():
    rng = np.random.default_rng(0)
    s, t = rng.uniform(-1, 1, size=(2, 150))
    coef = np.column_stack([s, t, np.cos(3 * s), np.cos(3 * t), 2 * s * t])
    tasks, features = np.repeat(np.arange(150), 10), rng.normal(size=(1500, 5))
    y = np.vecdot(features, coef[tasks]) + 0.2 * rng.normal(size=1500)
    model = ManifoldMTL().fit(pd.DataFrame(features).add_prefix("x").assign(task=tasks), y)
    assert model.curved_
    assert model.embedding_.shape == (150, 2)
    assert np.std(model.manifold_.inverse_transform(model.embedding_) - coef) < 0.3 * coef.std()


@pytest.mark.parametrize("n_components", ["auto", 2, 12])
def test_one_cloud_gives_the_mixed_model_and_a_flat_manifold(n_components):
    X, y = datasets.make_unrelated_tasks(return_X_y=True)
    model = ManifoldMTL(n_components=n_components).fit(X, y)
    assert not model.curved_
    assert model.embedding_.shape == (50, 1 if n_components == "auto" else n_components)
    np.testing.assert_array_equal(model.coef_, HierarchicalMTL().fit(X, y).coef_)
    projected = model.manifold_.project(model.coef_)
    np.testing.assert_allclose(model.manifold_.project(projected), projected, atol=1e-9)


@pytest.mark.parametrize("factor", [1e-7, -1e7])
def test_the_sampler_ignores_names_order_and_units(bent, factor):
    X, y, model = bent
    rng = np.random.default_rng(0)
    other = X.assign(task=rng.permutation(50)[X["task"]], x1=-1e3 * X["x1"]).iloc[:, ::-1]
    order = rng.permutation(len(X))
    again = ManifoldMTL().fit(other.iloc[order], factor * y.iloc[order])
    assert model.curved_
    np.testing.assert_allclose(again.predict(other) / factor, model.predict(X), atol=1e-6)


@pytest.mark.parametrize("kind", [ManifoldMTL, AutoMTL])
def test_the_contract_holds_under_a_curved_prior(bent, kind, tmp_path):
    X, y, _ = bent
    X = X.assign(task="shop " + X["task"].astype(str))
    model = kind(handle_unknown="ignore").fit(X, y)
    assert getattr(model, "curved_", None) or "curve" in model.weights_
    table = model.coef_frame(intercept=True).loc[X["task"]].to_numpy()
    by_hand = np.vecdot(table[:, :-1], X.drop(columns="task")) + table[:, -1]
    np.testing.assert_allclose(model.predict(X), by_hand)
    np.testing.assert_allclose(model.predict(X.iloc[[7], ::-1]), by_hand[[7]])

    twin = X[:8].assign(task="new")
    adapted = model.adapt(twin, y[:8])
    np.testing.assert_array_equal(adapted.predict(X), model.predict(X))
    assert error(adapted, twin, y[:8]) < 0.5 * error(model, twin, y[:8])
    adapted.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_interval(twin), adapted.predict_interval(twin))


@pytest.mark.parametrize(
    "common, names",
    [
        ([1], ["clusters", "curve", "surface"]),
        ([0, 2, 4], ["clusters", "curve"]),
        ([0, 1, 2, 3], []),
    ],
)
def test_a_coefficient_without_variance_stays_common_under_every_shape(bent, common, names):
    statistics = Preparation().read(*bent[:2]).statistics
    flat = learning.learn_prior(statistics)
    varies = ~np.isin(np.arange(5), common)
    flat = replace(flat, covariance=flat.covariance * np.outer(varies, varies))
    shapes = ShapeSearch(statistics, flat).candidates([0, 1, 2])
    assert [shape.name for shape in shapes] == names
    for shape in shapes:
        assert not shape.prior.axes[common].any()
        assert not shape.prior.covariance[common].any()
        assert np.diag(shape.prior.covariance)[varies].all()


def test_another_seed_gives_another_but_similar_fit(bent):
    X, y, model = bent
    gap = np.std(ManifoldMTL(random_state=1).fit(X, y).coef_ - model.coef_)
    assert 0 < gap < model.coef_se_.mean()


@pytest.mark.parametrize("case", ["exact", "constant", "copies", "one row", "null columns"])
@pytest.mark.parametrize("kind", [ManifoldMTL, AutoMTL])
def test_awkward_tables_large_enough_for_the_sampler(kind, case):
    rng = np.random.default_rng(0)
    tasks, x = np.repeat(np.arange(20), 6), rng.normal(size=(120, 2))
    if case == "copies":
        x = np.tile(x[:6], (20, 1))
    X = pd.DataFrame({"task": tasks, "a": x[:, 0], "b": x[:, 1]})
    y = (
        x[:, 0] * (1 if case == "copies" else np.sign(tasks - 9.5))
        + (case == "copies") * x[:, 1] ** 2
    )
    if case == "constant":
        y = 0 * y + 3
    if case == "one row":
        X, y = X[::6], y[::6]
    if case == "null columns":
        X, y = X.assign(zero=0.0, twin=X["a"]), y + 0.1 * rng.normal(size=120)
    with (
        pytest.warns(UserWarning) if case == "one row" else np.errstate(all="raise", under="ignore")
    ):
        model = kind().fit(X, y)
    assert np.isfinite(model.predict_interval(X)).all()
    assert np.isfinite(model.coef_se_).all()
    if case in ("exact", "constant"):
        np.testing.assert_allclose(model.predict(X), y, atol=1e-3)
    if case == "null columns":
        np.testing.assert_allclose(model.coef_frame()["zero"], 0, atol=1e-9)
        np.testing.assert_allclose(model.coef_frame()["twin"], model.coef_frame()["a"], atol=1e-6)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_tasks, n_rows", [(1, 2), (1, 30), (3, 2), (12, 8)])
@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_every_form_survives_small_and_exact_tables(form, n_tasks, n_rows, noise):
    size = {"n_tasks": n_tasks, "n_rows": n_rows, "n_features": 3, "noise": noise}
    tasks = datasets.make_unrelated_tasks(**size)
    if form in ("ml", "reml") and n_rows == 2:
        with pytest.raises(ValueError, match="not identified"):
            HierarchicalMTL(covariance=form).fit(tasks.data, tasks.target)
        return
    model = HierarchicalMTL(covariance=form).fit(tasks.data, tasks.target)
    assert np.isfinite(model.predict_interval(tasks.data)).all()
    if n_rows > 2:
        np.testing.assert_allclose(model.coef_, tasks.coef, atol=1e-4 + 2.5 * noise)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("task_weight", ["rows", "equal"])
def test_zero_coupling_is_ridge(kind, task_weight):
    X, y = datasets.make_similar_tasks(n_tasks=4, n_rows=[3, 9, 5, 20], return_X_y=True)
    plain = {"alpha": 0.3, "fit_intercept": False, "task_weight": task_weight}
    model = kind(coupling=0, **plain).fit(X, y)
    np.testing.assert_allclose(model.coef_, SingleTaskRidge(**plain).fit(X, y).coef_, atol=1e-5)
    assert (model.alpha_, model.coupling_) == (0.3, 0)
    assert not model.intercept_.any()
    assert not model.intercept_se_.any()


@pytest.mark.parametrize("kind", MODELS)
def test_a_known_noise_is_kept(kind, bent):
    np.testing.assert_allclose(kind(noise=0.25).fit(*bent[:2]).noise_std_, 0.5, rtol=1e-6)


def test_standard_errors_are_those_of_least_squares_for_one_large_task():
    rng = np.random.default_rng(0)
    Z = np.column_stack([rng.normal([50, 0], [10, 0.01], size=(2000, 2)), np.ones(2000)])
    y = Z @ [0.3, 200, 5] + rng.normal(size=2000)
    variance = np.linalg.lstsq(Z, y)[1] / (2000 - 3)
    errors = HierarchicalMTL(task=None).fit(Z[:, :2], y).standard_errors(intercept=True)
    expected = np.sqrt(variance * np.diag(np.linalg.inv(Z.T @ Z)))
    np.testing.assert_allclose(errors.iloc[0], expected, rtol=0.01)


@pytest.mark.parametrize("kind", MODELS)
def test_intervals_nest_and_narrow_once_a_task_is_adapted(kind, small):
    X, y = small
    new = X["task"] == 0
    model = kind(handle_unknown="ignore").fit(X[~new], y[~new])
    low, high = model.predict_interval(X)
    np.testing.assert_allclose((low + high) / 2, model.predict(X))
    assert (model.predict_interval(X, level=0.5)[0] > low).all()

    adapted = model.adapt(X[new], y[new])
    widths = np.ptp(adapted.predict_interval(X), axis=0)
    np.testing.assert_allclose(widths[~new], (high - low)[~new])
    assert widths[new].mean() < (high - low)[new].mean()
    assert adapted.coef_se_.shape == adapted.coef_.shape


def test_interval_errors_name_the_fix(small):
    for level in (90, 0, "high"):
        with pytest.raises(ValueError, match="between 0 and 1"):
            HierarchicalMTL().fit(*small).predict_interval(small[0], level)
    given = {"alpha": 0.1, "coupling": 1.0, "intercept_alpha": 1.0, "n_components": 1}
    model = ManifoldMTL(method="projection", **given).fit(*small)
    assert not hasattr(model, "predict_interval")
    with pytest.raises(AttributeError, match="method='posterior'"):
        _ = model.coef_se_


def test_dask_intervals_equal_those_in_memory(small):
    dd = pytest.importorskip("dask.dataframe")
    model = HierarchicalMTL().fit(*small)
    low, high = model.predict_interval(dd.from_pandas(small[0], npartitions=2))
    np.testing.assert_allclose([low.compute(), high.compute()], model.predict_interval(small[0]))


def test_tasks_outside_the_sample_still_inform_the_mean(monkeypatch):
    X, y = datasets.make_similar_tasks(n_tasks=600, n_features=3, spread=0.5, return_X_y=True)
    statistics = Preparation().read(X, y).statistics
    whole = learning.learn_prior(statistics)
    monkeypatch.setattr(learning, "sample_tasks", lambda tasks: sample_tasks(tasks, most=60))
    part = learning.learn_prior(statistics)
    errors = np.sqrt(np.diag(whole.mean_covariance))
    assert (abs(part.mean - whole.mean) < errors).all()
    assert (np.sqrt(np.diag(part.mean_covariance)) < 1.5 * errors).all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("time", [None, "test_time"])
def test_a_line_search_that_overshoots_is_turned_back(time, real_data):
    real_data("parkinsons")
    X, y, X_test, y_test = splits("parkinsons", time)[0]
    ours, separate = (kind().fit(X, y) for kind in (AutoMTL, SingleTaskRidge))
    assert error(ours, X_test, y_test) < 1.05 * error(separate, X_test, y_test)
