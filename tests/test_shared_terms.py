"""Common features, task features and groups, under every regressor."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from estimators import VARIANTS, build
from numpy.testing import assert_allclose, assert_array_equal

import mtl_manifold_miqp as mtl

SHARED = {"common": ["deal"], "groups": {"week": [], "region": ["price"]}}
CONSTRAINED = ("signs", "sparse")


def stores(n_stores=14, n_weeks=16, seed=0):
    """Price slopes are -2 + 0.3 income, and a little more. Deals add 1, and weeks much else."""
    rng = np.random.default_rng(seed)
    store, week = np.divmod(np.arange(n_stores * n_weeks), n_weeks)
    income, demand = rng.normal(5, 1, n_stores)[store], 2 * rng.normal(size=n_weeks)[week]
    X = pd.DataFrame({"task": store, "week": week, "region": store % 4, "income": income})
    X["price"] = 3 + rng.normal(size=len(X)) - 0.3 * demand
    X["deal"] = rng.integers(2, size=len(X))
    slopes = -2 + 0.3 * (income - 5) + 0.05 * rng.normal(size=n_stores)[store]
    levels = 0.5 * income + 0.3 * rng.normal(size=n_stores)[store]
    mean = levels + demand + slopes * (X["price"] - 3) + X["deal"]
    return X, (mean + 0.2 * rng.normal(size=len(X))).to_numpy()


X, y = stores()
every_variant = pytest.mark.parametrize("variant", VARIANTS)


@every_variant
def test_every_regressor_finds_the_shared_terms(variant):
    model = build(variant, **SHARED).fit(X, y)
    table = model.coef_frame(intercept=True)
    assert list(table) == ["income", "price", "deal", "(intercept)"]
    assert_allclose(table["deal"], 1, atol=0.12)
    assert np.ptp(table["deal"]) == 0
    assert (np.ptp(table["income"]) == 0) == (variant != "single")
    assert table["price"].mean() == pytest.approx(-2 + 0.3 * (X["income"].mean() - 5), abs=0.1)

    own, regions = table.loc[X["task"]].to_numpy(), model.group_frame("region").loc[X["region"]]
    by_hand = np.vecdot(own[:, :3], X[["income", "price", "deal"]]) + own[:, 3]
    by_hand += model.group_frame("week")["(intercept)"][X["week"]].to_numpy()
    by_hand += regions["(intercept)"].to_numpy()
    by_hand += regions["price"].to_numpy() * (X["price"] - X["price"].mean())
    assert_allclose(model.predict(X), by_hand)
    assert "week (16 levels)" in str(model.summary())
    if certificate := getattr(model, "certificate_", None):
        assert "given the common coefficients and the group effects" in str(certificate)


@every_variant
def test_later_rows_and_files_keep_the_shared_terms(variant, tmp_path):
    weights, old = 1.0 + np.arange(len(y)) % 3, (X["task"] > 0) & (X["week"] + X["task"] != 9)
    build(variant, **SHARED).fit(X[old], y[old], weights[old]).save(tmp_path / "model")
    model = mtl.load(tmp_path / "model")
    updated = model.update(X[~old], y[~old], weights[~old])
    twins, changed = X.assign(task=X["task"] + 100), X["task"] < 10
    expected = model.adapt(twins, y, weights).predict(twins[changed])
    assert_allclose(updated.predict(X[changed]), expected, atol=1e-6)
    assert_allclose(updated.coef_frame()["deal"], model.coef_frame()["deal"].iloc[0])
    assert np.std(updated.predict(X) - y) < 0.4


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name not in CONSTRAINED])
def test_a_new_task_gets_the_slope_that_its_features_predict(variant):
    model = build(variant, task_features=["income"], handle_unknown="ignore", **SHARED).fit(X, y)
    new = pd.DataFrame({"task": -1, "week": 0, "region": -1, "deal": 0, "price": [3.0, 4.0] * 2})
    slopes = np.diff(model.predict(new.assign(income=[4, 4, 6, 6])))[::2]
    assert_allclose(slopes, [-2.3, -1.7], atol=0.1)
    income = X.groupby("task")["income"].first()
    assert_allclose(model.coef_frame()["price"], -2 + 0.3 * (income - 5), atol=0.2)


@pytest.mark.parametrize("variant", ["mean", "hierarchical", "auto"])
def test_the_form_of_the_table_does_not_matter(variant):
    parameters = SHARED | {"task_features": "income"}
    expected = build(variant, **parameters).fit(X, y).predict(X)
    other = X.assign(week=pd.to_datetime(X["week"], unit="W"), region="r" + X["region"].astype(str))
    other = other.assign(price=1e6 * X["price"] + 1e9, y=1e-3 * y).sample(frac=1, random_state=0)
    lazy = dd.from_pandas(other, npartitions=3, sort=False)
    model = build(variant, **parameters).fit(lazy[list(X)], lazy["y"])
    assert_allclose(1e3 * model.predict(other.sort_index()), expected, atol=1e-4)


def test_an_unseen_level_is_named_and_counts_as_the_average():
    model = mtl.HierarchicalMTL(**SHARED).fit(X, y)
    with pytest.warns(UserWarning, match="'week' has levels not seen in fit.*99"):
        predicted, ends = (
            model.predict(X.assign(week=99)),
            model.predict_interval(X.assign(week=99)),
        )
    effects = model.group_frame("week")["(intercept)"][X["week"]].to_numpy()
    assert_allclose(predicted, model.predict(X) - effects)
    assert 0.85 < np.mean((ends[0] < y) & (y < ends[1])) <= 1
    assert np.ptp(ends, axis=0).min() > 4 * np.ptp(model.predict_interval(X), axis=0).max()


def test_the_population_prediction_is_that_of_a_new_task():
    model = mtl.MeanRegularizedMTL(handle_unknown="ignore", **SHARED).fit(X, y)
    expected = model.predict(X.assign(task=-1))
    assert_array_equal(model.predict(X, population=True), expected)
    assert_array_equal(model.predict(X.drop(columns="task"), population=True), expected)


@every_variant
def test_a_table_with_no_features_gives_each_task_a_shrunk_mean(variant):
    rng = np.random.default_rng(0)
    tasks, levels = np.repeat(np.arange(60), 4), rng.normal(size=60)
    target = levels[tasks] + 1.5 * rng.normal(size=240)
    model = build(variant).fit(pd.DataFrame({"task": tasks}), target)
    means = target.reshape(60, 4).mean(axis=1)
    assert model.coef_.shape == (60, 0)
    assert np.corrcoef(model.intercept_, means)[0, 1] > 0.99
    assert np.std(model.intercept_ - levels) < 0.9 * np.std(means - levels)
    assert "0 features" in str(model.summary())


def test_common_features_are_outside_the_discrete_structure():
    table = X.drop(columns=["week", "region"]).assign(idle=np.cos(np.arange(len(y))))
    sparse = mtl.SparseMTL(max_features=1, common=["deal"]).fit(table, y)
    assert list(sparse.support_) == [True, True, True, False]
    assert list(mtl.SignConstrainedMTL(common=["deal"]).fit(table, y).signs_[:3]) == [0, -1, 0]
    given = mtl.SignConstrainedMTL(signs={"income": "-"}).fit(table, y)
    assert (given.coef_frame()["income"] <= 0).all()
    clustered = mtl.ClusteredMTL(n_clusters=2, common=["deal"]).fit(table, y)
    assert_allclose(clustered.centers_, clustered.coef_frame().groupby(clustered.labels_).mean())


def test_the_papers_settings_make_nothing_common():
    model = mtl.MeanRegularizedMTL(fit_intercept=False).fit(X.drop(columns=["week", "region"]), y)
    assert np.ptp(model.coef_frame()["income"]) > 0


def test_what_does_not_vary_is_learned_to_be_common():
    found = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        tasks, (x, z) = np.repeat(np.arange(60), 14), rng.normal(size=(2, 840))
        kinds = rng.integers(12, size=840)
        target = (
            rng.normal(1, 1, 60)[tasks] * x + z + rng.normal(size=12)[kinds] + rng.normal(size=840)
        )
        table = pd.DataFrame({"task": tasks, "x": x, "z": z, "kind": pd.Categorical(kinds)})
        found.append(mtl.HierarchicalMTL().fit(table, target).coef_frame().agg(np.ptp) < 1e-12)
    shares = pd.DataFrame(found).mean()
    assert shares["x"] == 0
    assert shares["z"] >= 0.6
    assert shares.filter(like="kind").min() >= 0.8


@pytest.mark.parametrize(
    ("parameters", "table", "message"),
    [
        ({"task_features": ["price"]}, X, "constant within each task, but 'price'"),
        ({"common": ["prize"]}, X, "common names 'prize', which is not a feature"),
        ({"task_features": ["wealth"]}, X, "task_features names 'wealth'"),
        ({"groups": ["month"]}, X, "groups names 'month', which is not a column"),
        ({"groups": {"week": ["prize"]}}, X, "groups names 'prize', which is not a feature"),
        ({"groups": ["task"]}, X, "'task', which is already the task"),
        ({"groups": ["week", "week"]}, X, "'week', which is already a group"),
        ({"groups": ["week"], "common": ["week"]}, X, "common names 'week' as a feature"),
        ({"common": ["income"], "task_features": ["income"]}, X, "'income' is named both"),
        (
            {"groups": ["week"]},
            X.assign(week=X["week"].replace(3, np.nan)),
            "group column 'week' has 14 missing",
        ),
        ({"groups": ["week"]}, X.assign(week=["a", "a "] * 112), "group column 'week' holds both"),
        ({"groups": ["week"]}, X.assign(week=range(224)), "'week' has another value in every row"),
    ],
)
def test_bad_input_names_the_column(parameters, table, message):
    with pytest.raises(ValueError, match=message):
        mtl.HierarchicalMTL(**parameters).fit(table, y)


def test_other_contradictions_are_refused():
    with pytest.raises(ValueError, match="'price' is named both in common and in a constraint"):
        mtl.SignConstrainedMTL(common=["price"], signs={"price": "-"}).fit(X, y)
    with pytest.raises(ValueError, match="task_features would add to slopes"):
        mtl.SparseMTL(task_features=["income"]).fit(X, y)
    with pytest.raises(ValueError, match="but 'income' varies"):
        mtl.HierarchicalMTL(task_features=["income"]).fit(X, y).update(X.assign(income=0.0), y)
    many = pd.DataFrame({"task": np.arange(14_000) % 7, "visit": np.arange(14_000) // 2})
    with pytest.raises(ValueError, match="'visit' alone has 7,000 levels; the limit is 6,000"):
        mtl.HierarchicalMTL(groups=["visit"]).fit(many, np.zeros(len(many)))


@pytest.mark.filterwarnings("ignore:The gap")
def test_memberships_agree_with_the_labels_and_are_calibrated():
    tasks = mtl.datasets.make_clustered_tasks(
        n_tasks=150, n_features=2, n_clusters=2, n_rows=2, noise=1
    )
    model = mtl.ClusteredMTL(n_clusters=2, coupling=10, time_limit=0).fit(tasks.data, tasks.target)
    chances = model.membership_frame()
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(chances.idxmax(axis=1), model.labels_)
    is_right = model.labels_ == tasks.labels
    is_right, is_sure = is_right == (is_right.mean() > 0.5), chances.max(axis=1) > 0.9
    assert is_right[is_sure].mean() > 0.85 > is_right[~is_sure].mean()


@pytest.mark.filterwarnings("ignore:The gap")
def test_the_number_of_clusters_does_not_depend_on_the_seed(real_data):
    table = real_data("computer")
    models = [mtl.ClusteredMTL(random_state=seed, time_limit=0).fit(*table) for seed in (0, 1)]
    assert models[0].tuning_.equals(models[1].tuning_)
