"""BoostedMTL: what the trees find, and that everything else still works around them."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from estimators import VARIANTS, build, small_table
from scipy.special import expit
from sklearn.base import clone

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp import BoostedMTL, HierarchicalMTL
from mtl_manifold_miqp.fitting import boosting

NOISE = 0.3


def panel(shared=1.0, own=0.0, n_tasks=40, n_rows=1600, seed=0, noise=NOISE):
    """Lines, a shared curve and a step for each task. The `seed` draws only the rows."""
    level, slope, place, sign = np.random.default_rng(99).normal(size=(4, n_tasks))
    rng = np.random.default_rng(seed)
    tasks = np.arange(n_rows) % n_tasks
    x, z = rng.uniform(-2, 2, size=(2, n_rows))
    mean = level[tasks] + (1 + slope[tasks] / 2) * z + shared * np.cos(2 * x)
    mean += own * np.sign(sign[tasks]) * (x > np.tanh(place[tasks]))
    X = pd.DataFrame({"task": tasks, "x": x, "z": z})
    return X, mean + noise * rng.normal(size=n_rows)


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def coverage(model, X, y):
    low, high = model.predict_interval(X)
    return np.mean((low <= y) & (y <= high))


@pytest.fixture(scope="module")
def both():
    """A model with both kinds of trees, which has not seen the tasks from 40 on."""
    X, y = panel(own=3.0, n_tasks=80, n_rows=4000)
    is_known = X["task"] < 40
    model = BoostedMTL(HierarchicalMTL(handle_unknown="ignore")).fit(X[is_known], y[is_known])
    assert model.trees_["rounds"].all()
    return model


def rows_of_both(known, seed=1, n_rows=8000):
    X, y = panel(own=3.0, n_tasks=80, n_rows=n_rows, seed=seed)
    wanted = (X["task"] < 40) == known
    return X[wanted], y[wanted]


def test_a_shared_curve_is_found_and_covered():
    model, test = BoostedMTL().fit(*panel()), panel(seed=1, n_rows=4000)
    assert rmse(model, *test) < 1.12 * NOISE
    assert 0.87 < coverage(model, *test) < 0.93
    assert "Shared trees" in str(model.summary()) and "linear part" in str(model.summary())


def test_each_tasks_own_course_is_found(both):
    X, y = rows_of_both(known=True)
    linear = HierarchicalMTL().fit(*rows_of_both(known=True, seed=0, n_rows=4000))
    assert rmse(both, X, y) < 0.6 * rmse(linear, X, y)
    assert 0.87 < coverage(both, X, y) < 0.96


@pytest.mark.parametrize("seed", range(4))
def test_on_linear_tasks_it_is_exactly_the_estimator(seed):
    X, y = panel(shared=0.0, seed=seed)
    model, linear = BoostedMTL().fit(X, y), HierarchicalMTL().fit(X, y)
    assert not model.trees_["rounds"].any()
    np.testing.assert_array_equal(model.predict(X), linear.predict(X))
    np.testing.assert_array_equal(model.predict_interval(X), linear.predict_interval(X))


@pytest.mark.parametrize("variant", sorted(set(VARIANTS) - {"pooled"}))
def test_any_regressor_can_be_the_linear_part(variant):
    train, test = panel(n_tasks=8, n_rows=400), panel(n_tasks=8, seed=1)
    model = BoostedMTL(build(variant)).fit(*train)
    assert rmse(model, *test) < 1.3 * NOISE
    assert hasattr(model, "predict_interval") == hasattr(build(variant), "predict_interval")
    assert type(model.estimator_).__name__ in str(model.summary())


def test_pooled_ridge_stays_pooled():
    model = BoostedMTL(mtl.PooledRidge()).fit(*panel(n_tasks=8, n_rows=400))
    assert model.trees_["rounds"].any() and not np.ptp(model.coef_, axis=0).any()


@pytest.mark.parametrize("max_rows", [10**6, 1000])
def test_row_order_does_not_matter(max_rows, monkeypatch):
    monkeypatch.setattr(boosting, "_MAX_ROWS", max_rows)
    X, y = panel(own=3.0)
    X, y = X.round(), y.round()  # so that many rows are equal
    order = np.random.default_rng(0).permutation(len(y))
    model, shuffled = BoostedMTL().fit(X, y), BoostedMTL().fit(X.iloc[order], y[order])
    assert model.trees_["rounds"].all()
    np.testing.assert_allclose(shuffled.predict(X), model.predict(X), atol=1e-5)


def test_labels_and_units_do_not_matter():
    X, y = panel(own=3.0)
    other = X.assign(task=[f"store {-task}" for task in X["task"]], x=1e9 * X["x"] + 1e10)
    predicted = BoostedMTL().fit(other, 1e-20 * y).predict(other)
    np.testing.assert_allclose(1e20 * predicted, BoostedMTL().fit(X, y).predict(X), atol=1e-4)


def test_a_table_larger_than_the_sample(monkeypatch):
    monkeypatch.setattr(boosting, "_MAX_ROWS", 1500)
    model, test = BoostedMTL().fit(*panel(n_rows=6000)), panel(seed=1, n_rows=4000)
    assert rmse(model, *test) < 1.1 * NOISE
    assert 0.87 < coverage(model, *test) < 0.93


def test_an_unseen_task_gets_the_shared_trees_and_wider_intervals(both):
    X, y = rows_of_both(known=False)
    np.testing.assert_array_equal(both.predict(X), both.predict(X, population=True))
    assert 0.85 < coverage(both, X, y) < 0.95
    x = np.linspace(-2, 2, 50)
    curve = both.predict(pd.DataFrame({"x": x, "z": 0.0}), population=True)
    assert np.corrcoef(curve - np.polyval(np.polyfit(x, curve, 1), x), np.cos(2 * x))[0, 1] > 0.9


def test_adapt_fits_new_tasks_and_leaves_the_old(both):
    X, y = rows_of_both(known=False, seed=2, n_rows=1200)
    adapted = both.adapt(X.assign(task=-X["task"]), y)  # they sort before the old tasks
    X_old, _ = rows_of_both(known=True)
    np.testing.assert_array_equal(adapted.predict(X_old), both.predict(X_old))
    X, y = rows_of_both(known=False)
    X = X.assign(task=-X["task"])
    assert rmse(adapted, X, y) < 0.5 * rmse(both, X, y)
    assert 0.86 < coverage(adapted, X, y) < 0.94


def test_update_follows_a_shift_and_keeps_the_trees(both):
    X, y = rows_of_both(known=True, seed=2, n_rows=40_000)
    some = X["task"].isin([7, 31])
    updated = both.update(X[some], y[some] + 2)
    X, y = rows_of_both(known=True)
    some = X["task"].isin([7, 31])
    assert rmse(updated, X[some], y[some] + 2) < 1.2 * rmse(both, X[some], y[some])
    np.testing.assert_array_equal(updated.predict(X[~some]), both.predict(X[~some]))


def test_intervals_widen_beyond_the_training_rows():
    X, y = panel()
    model = BoostedMTL().fit(X[X["x"] < 1], y[X["x"] < 1])
    assert coverage(model, X[X["x"] > 1.3], y[X["x"] > 1.3]) > 0.85


def test_save_load_and_pickle(both, tmp_path):
    X, y = rows_of_both(known=True, n_rows=400)
    both.save(tmp_path / "model.mtl")
    for copy in (mtl.load(tmp_path / "model.mtl"), pickle.loads(pickle.dumps(both))):
        np.testing.assert_array_equal(copy.predict_interval(X), both.predict_interval(X))
        np.testing.assert_array_equal(copy.update(X, y).coef_, both.update(X, y).coef_)
        assert str(copy.summary()) == str(both.summary())


def test_rows_of_little_weight_do_not_shape_the_trees():
    X, y = panel()
    is_junk = np.random.default_rng(7).random(len(y)) < 0.4
    y = np.where(is_junk, y + 3 * np.sin(3 * X["x"]), y)
    weights = np.where(is_junk, 1e-4, 1.0)
    model = BoostedMTL().fit(X, y, weights)
    assert rmse(model, *panel(seed=1)) < 1.3 * NOISE
    np.testing.assert_allclose(clone(model).fit(X, y, 1e6 * weights).coef_, model.coef_, atol=1e-5)


def test_shared_terms():
    weeks = np.random.default_rng(5).normal(size=23)

    def with_weeks(X, y):
        return X.assign(week=X.index % 23), y + weeks[X.index % 23]

    model = BoostedMTL(HierarchicalMTL(groups=["week"], common=["x"])).fit(*with_weeks(*panel()))
    assert rmse(model, *with_weeks(*panel(seed=1))) < 1.15 * NOISE
    assert np.ptp(model.coef_frame()["x"]) < 1e-9
    assert np.std(model.group_frame("week")["(intercept)"] - weeks) < 0.06


def under(family, seed, n_rows=3000):
    """A table, its target and its expected target, with a shared curve on the scale of the link."""
    rng = np.random.default_rng(seed + 50)
    X, link = panel(n_tasks=30, n_rows=n_rows, seed=seed, noise=0.0)
    link = 0.4 * link + 0.6 * np.cos(2 * X["x"].to_numpy())
    if family == "student_t":
        return X, link + 0.2 * rng.standard_t(2, n_rows), link
    if family == "classes":
        return X, rng.random(n_rows) < expit(2 * link), expit(2 * link)
    size = rng.integers(1, 9, n_rows)
    mean = size * (expit(link) if family == "binomial" else np.exp(link))
    draws = {
        "poisson": lambda: rng.poisson(mean),
        "negative_binomial": lambda: rng.poisson(mean * rng.gamma(5, 1 / 5, n_rows)),
        "gamma": lambda: mean * rng.gamma(5, 1 / 5, n_rows),
        "binomial": lambda: rng.binomial(size, mean / size),
    }
    return X.assign(size=size), draws[family](), mean


def wrapped(family, estimator):
    if family == "classes":
        return mtl.MultiTaskClassifier(estimator)
    companion = {"student_t": {}, "binomial": {"trials": "size"}}.get(family, {"exposure": "size"})
    return mtl.MultiTaskGLM(estimator, family=family, **companion)


def expected(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.parametrize(
    "family", ["classes", "poisson", "negative_binomial", "gamma", "binomial", "student_t"]
)
def test_the_trees_help_under_every_loss(family):
    (X, y, _), (X_test, y_test, truth) = under(family, 0), under(family, 1)
    model, linear = wrapped(family, BoostedMTL()).fit(X, y), wrapped(family, None).fit(X, y)
    errors = [np.mean(np.abs(expected(own, X_test) - truth)) for own in (model, linear)]
    assert errors[0] < 0.5 * errors[1]
    assert "Shared trees" in str(model.summary())
    if family in ("gamma", "student_t"):
        assert 0.87 < coverage(model, X_test, y_test) < 0.93


@pytest.mark.parametrize("linear", [HierarchicalMTL, mtl.AutoMTL, mtl.MeanRegularizedMTL])
def test_counts_can_be_adapted_saved_and_reordered(linear, tmp_path):
    (X, y, _), (X_test, _, truth) = under("poisson", 0, 1500), under("poisson", 1)
    is_new, is_wanted = X["task"] < 8, X_test["task"] < 8
    model = wrapped("poisson", BoostedMTL(linear(handle_unknown="error")))
    model.fit(X[~is_new], y[~is_new]).save(tmp_path / "model.mtl")
    with pytest.raises(ValueError, match="Tasks"):
        model.predict(X)
    adapted = mtl.load(tmp_path / "model.mtl").adapt(X[is_new], y[is_new])
    assert np.mean(np.abs(np.log(adapted.predict(X_test) / truth))[is_wanted]) < 0.15
    backward = clone(model).fit(X[~is_new][::-1], y[~is_new][::-1])
    np.testing.assert_allclose(backward.predict(X[~is_new]), model.predict(X[~is_new]), rtol=1e-3)


def test_choices_are_refused():
    X, _ = panel()
    with pytest.raises(ValueError, match="cannot wrap BoostedMTL"):
        mtl.MultiTaskChoice(BoostedMTL()).fit(X.assign(choice_set=X.index), np.ones(len(X)))


def test_dask_gives_the_same_model():
    dd = pytest.importorskip("dask.dataframe")
    X, y = panel(own=3.0)
    table = dd.from_pandas(X.assign(y=y), npartitions=3)
    model = BoostedMTL().fit(table[list(X)], table["y"])
    expected = BoostedMTL().fit(X, y).predict(X)
    np.testing.assert_allclose(model.predict(table[list(X)]).compute(), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:The task column")
@pytest.mark.parametrize(
    "change",
    [
        lambda X, y: (X[:5], y[:5]),
        lambda X, y: (X, 0 * y + 3),
        lambda X, y: (X, 2 * X["x"] + X["task"]),
        lambda X, y: (X.assign(x=0.1, z=7.0), y),
        lambda X, y: (X.assign(task=0), y),
        lambda X, y: (X.assign(task=X.index), y),
        lambda X, y: (X[["task"]], y),
        lambda X, y: (X.assign(x=X["x"].mask(X.index == 3, 1e12)), y),
    ],
    ids=["tiny", "flat", "exact", "constants", "one task", "lone rows", "no features", "far"],
)
def test_degenerate_tables_are_no_worse_than_without_trees(change):
    X, y = change(*panel(n_tasks=10, n_rows=200))
    X_test, y_test = change(*panel(n_tasks=10, n_rows=200, seed=1))
    ordinary = X_test.index != 3
    test = X_test[ordinary], y_test[ordinary]
    linear = HierarchicalMTL().fit(X, y)
    assert rmse(BoostedMTL().fit(X, y), *test) <= 1.02 * rmse(linear, *test) + 1e-6


@pytest.mark.parametrize("estimator", ["auto", BoostedMTL(), mtl.MultiTaskClassifier()])
def test_only_a_linear_regressor_is_accepted(estimator):
    with pytest.raises(ValueError, match="must be a linear regressor"):
        BoostedMTL(estimator).fit(*small_table())


def test_compare_tells_it_the_task_column():
    X, y = panel(n_tasks=10, n_rows=400)
    models = [BoostedMTL(), HierarchicalMTL()]
    table = mtl.compare(X.rename(columns={"task": "store"}), y, task="store", estimators=models)
    assert table.loc["BoostedMTL", "rmse"] < 0.6 * table.loc["HierarchicalMTL", "rmse"]


def test_the_plot_shows_the_shared_curve():
    X, y = panel()
    ax = mtl.plot.shared_effect(BoostedMTL().fit(X, y), X, "x")
    x, effect = ax.lines[-1].get_data()
    assert np.std(effect - np.cos(2 * x)) < 0.1
    with pytest.raises(ValueError, match="not a column of X"):
        mtl.plot.shared_effect(BoostedMTL().fit(X, y), X, "price")


def test_lightgbm_is_imported_only_when_trees_are_grown():
    code = (
        "import sys; from mtl_manifold_miqp import BoostedMTL; sys.exit('lightgbm' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
