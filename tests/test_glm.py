"""MultiTaskGLM and MultiTaskChoice against their peers, the truth, and awkward tables."""

import doctest

import dask.dataframe as dd
import glm_tables
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from glm import DRAWS, short_choices, short_counts, wide_choices, with_outliers
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.model_selection import cross_val_predict
from statsmodels.discrete.conditional_models import ConditionalLogit

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp.fitting import mixed, objective, propagation

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

KINDS = ["bernoulli", "binomial", "poisson", "negative_binomial", "gamma", "student_t", "choice"]
GIVEN = {"alpha": 0.001, "intercept_alpha": 0.1}
ALONE = mtl.SingleTaskRidge(task=None, alpha=0, intercept_alpha=0)


def table_of(kind, n_tasks=20, n_rows=10, seed=0):
    if kind == "choice":
        return short_choices(3, n_rows, seed, n_tasks)
    return short_counts(kind, n_rows, seed, n_tasks)


def expected(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize("kind", ["binomial", "poisson", "negative_binomial", "gamma"])
def test_one_task_is_statsmodels_glm(kind):
    model, X, y = table_of(kind, n_tasks=1, n_rows=200)
    X, design = X.drop(columns="task"), sm.add_constant(X["x"])
    weights = np.random.default_rng(0).integers(1, 4, 200)
    if kind == "binomial":
        reference = sm.GLM(np.c_[y, 5 - y], design, sm.families.Binomial(), freq_weights=weights)
        model.set_params(estimator=ALONE).fit(X, y, weights)
    else:
        X = X.assign(days=np.linspace(0.5, 2, 200))
        model.set_params(estimator=ALONE, exposure="days").fit(X, y, weights)
        family = {
            "poisson": sm.families.Poisson(),
            "gamma": sm.families.Gamma(sm.families.links.Log()),
            "negative_binomial": sm.families.NegativeBinomial(
                alpha=getattr(model, "dispersion_", 1)
            ),
        }[kind]
        reference = sm.GLM(y, design, family, exposure=X["days"].to_numpy(), freq_weights=weights)
    found = reference.fit(tol=1e-13).params
    assert_allclose([model.intercept_[0], model.coef_[0, 0]], found, atol=1e-5)


def test_one_task_learns_the_dispersion_and_errors_of_statsmodels():
    model, X, y = table_of("negative_binomial", n_tasks=1, n_rows=500)
    model.set_params(estimator=mtl.HierarchicalMTL(covariance="ml")).fit(X, y)
    reference = sm.NegativeBinomial(y, sm.add_constant(X["x"])).fit(disp=0)
    assert model.dispersion_ == pytest.approx(reference.params["alpha"], rel=0.01)
    error = model.population_frame().loc["x", "standard_error"]
    assert error == pytest.approx(reference.bse["x"], rel=0.02)
    assert model.log_likelihood_ == pytest.approx(reference.llf, abs=0.2)


def test_one_task_is_statsmodels_conditional_logit_with_sets_of_any_size():
    _, X, y = short_choices(6, 120, 0, n_tasks=1)
    kept = (y | (np.random.default_rng(0).random(len(y)) < 0.6)).to_numpy()
    X, y = X[kept].drop(columns="task"), y[kept]
    several = X["choice_set"].duplicated(keep=False)
    reference = ConditionalLogit(
        1 * y[several], X[several][["x", "z"]], groups=X[several].choice_set
    )
    shuffled = X.sample(frac=1, random_state=0)
    model = mtl.MultiTaskChoice(ALONE).fit(shuffled, y[shuffled.index])
    assert_allclose(model.coef_[0], reference.fit(method="newton", disp=0).params, atol=1e-5)
    assert_allclose(np.bincount(shuffled["choice_set"], model.predict_proba(shuffled)), 1)


@pytest.mark.parametrize("name", glm_tables.TABLES)
def test_real_tables_agree_with_glmer(name):
    theirs = pd.read_csv(glm_tables.GLMER_ESTIMATES, index_col="term").query("table == @name")
    X, y = glm_tables.load(name)
    ours = glm_tables.model_for(name, X).fit(X, y).population_frame().loc[theirs.index]
    assert ((ours["estimate"] - theirs["estimate"]).abs() < theirs["standard_error"] / 2).all()
    assert_allclose(ours["standard_error"], theirs["standard_error"], rtol=0.15)
    deviance = pd.read_csv(glm_tables.GLMER_DEVIANCES, index_col="table").loc[name, "deviance"]
    assert glm_tables.held_out_deviance(name) < 1.01 * deviance


@pytest.mark.parametrize("kind", KINDS)
def test_short_tasks_give_the_true_slope(kind):
    model, X, y = table_of(kind, n_tasks=4000, n_rows=4)
    assert model.fit(X, y).population_frame().loc["x", "estimate"] == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(("size", "n_tasks"), [(3, 8000), (8, 4000), (20, 2000)])
def test_two_choices_a_person_give_the_true_part_worths(size, n_tasks):
    model, X, y = short_choices(size, 2, 1, n_tasks)
    assert model.fit(X, y).population_frame().loc["x", "estimate"] == pytest.approx(1, abs=0.045)


@pytest.mark.parametrize(("n_tasks", "n_sets", "miss"), [(3000, 6, 0.1), (8, 3, 1.0)])
def test_choices_that_are_all_but_certain_settle(n_tasks, n_sets, miss):
    "Utilities differ by tens, so a few draws cannot resolve the logistic function's corner."
    rng, row = np.random.default_rng(0), np.arange(n_tasks * n_sets * 4)
    X = pd.DataFrame(rng.normal(size=(len(row), 3)), columns=list("xzv"))
    tasks, sets = row // (4 * n_sets), row // 4
    utility = (X * rng.normal(3, 3, (n_tasks, 3))[tasks]).sum(axis=1) + rng.gumbel(size=len(row))
    chosen = utility == utility.groupby(sets).transform("max")
    model = mtl.MultiTaskChoice().fit(X.assign(task=tasks, choice_set=sets), chosen)
    assert model.coef_.mean() == pytest.approx(3, rel=miss)


@pytest.mark.parametrize("size", [2, 3, 6])
def test_the_log_likelihood_of_choices_is_that_of_quadrature(size):
    _, X, y = short_choices(size, 4, 0)
    model = mtl.MultiTaskChoice(mtl.HierarchicalMTL(covariance="ml", standardize=False)).fit(X, y)
    prior = model._fitted.method.inner.mixed
    nodes, shares = np.polynomial.hermite_e.hermegauss(25)
    grid = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    worths = prior.mean[:2] + grid @ np.linalg.cholesky(prior.covariance[:2, :2]).T
    utilities = X[["x", "z"]].to_numpy() @ worths.T
    by_set = utilities[y] - logsumexp(utilities.reshape(-1, size, len(grid)), axis=1)
    masses = np.outer(shares, shares).ravel() / shares.sum() ** 2
    exact = logsumexp(by_set.reshape(300, 4, -1).sum(axis=1), b=masses, axis=1).sum()
    assert model.log_likelihood_ == pytest.approx(exact, rel=0.003)


def test_choices_in_any_order_and_in_sets_of_any_size_give_one_model():
    model, X, y = short_choices(16, 6, 0, n_tasks=30)
    kept = y | (np.random.default_rng(0).random(len(y)) < X["choice_set"] % 5 / 4)
    X, y = X[kept], y[kept]
    assert {1, 16} <= set(X["choice_set"].value_counts())
    shuffled = X.sample(frac=1, random_state=0)
    assert_allclose(model.fit(X, y).coef_, model.fit(shuffled, y[shuffled.index]).coef_, atol=1e-6)


def test_matched_pairs_give_the_odds_ratio_of_the_discordant_pairs():
    case, control = np.repeat([0, 1], 60), np.repeat([0, 1, 0, 1], [48, 12, 30, 30])
    X = pd.DataFrame({"task": np.repeat(np.arange(120), 2), "case": np.tile([1, 0], 120)})
    model = mtl.MultiTaskClassifier().fit(X, np.c_[case, control].ravel())
    assert model.coef_.mean() == pytest.approx(np.log(30 / 12), abs=0.15)


def test_student_t_lets_outliers_go_whatever_the_units():
    X, clean, spoiled, _ = with_outliers(0)
    robust = mtl.MultiTaskGLM(family="student_t")
    moved = [
        np.linalg.norm(model.fit(X, spoiled).coef_ - model.fit(X, clean).coef_)
        for model in (mtl.HierarchicalMTL(screen_rows=False, noise="shared"), robust)
    ]
    assert moved[1] < 0.25 * moved[0]
    assert_allclose(robust.coef_, robust.fit(X, 1e6 * clean + 1e9).coef_ / 1e6, atol=1e-3)


STRUCTURES = [
    mtl.SingleTaskRidge(**GIVEN),
    mtl.PooledRidge(),
    mtl.FeatureLearningMTL(**GIVEN),
    mtl.ClusteredMTL(n_clusters=2, coupling=0.1, **GIVEN),
    mtl.SignConstrainedMTL(**GIVEN),
    mtl.SparseMTL(max_features=1, **GIVEN),
    mtl.ManifoldMTL(n_components=1),
    mtl.AutoMTL(),
]


@pytest.mark.parametrize("kind", ["negative_binomial", "choice"])
@pytest.mark.parametrize("estimator", STRUCTURES, ids=lambda model: type(model).__name__)
def test_every_structure_agrees_with_the_mixed_model_and_claims_no_proof(kind, estimator):
    model, X, y = table_of(kind, n_tasks=12, n_rows=40)
    mixed = model.fit(X, y).coef_
    found = model.set_params(estimator=estimator).fit(X, y).coef_
    if isinstance(estimator, mtl.SignConstrainedMTL):  # a task of the other sign is held at zero
        mixed = mixed * (mixed * model.estimator_.signs_ > 0)
    mixed, found = mixed.mean(axis=0), found.mean(axis=0)
    assert found.any() and np.abs(found - mixed)[found != 0].max() < 0.2
    assert getattr(model.estimator_, "certificate_", None) is None
    assert type(estimator).__name__ in str(model.summary())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("inner", [mtl.HierarchicalMTL, mtl.MeanRegularizedMTL])
def test_shared_terms_adapt_update_and_save(kind, inner, tmp_path):
    model, X, y = table_of(kind, n_rows=20)
    rng = np.random.default_rng(1)
    X = X.assign(week=rng.integers(5, size=len(X)), c=rng.normal(size=len(X)), age=X["task"] % 3)
    terms = {"common": ["c"], "groups": ["week"], "task_features": ["age"]}
    given = {} if inner is mtl.HierarchicalMTL else {"coupling": 0.1, **GIVEN}
    model.set_params(estimator=inner(**terms, **given))
    old, early = X["task"] > 1, X.groupby("task").cumcount() < len(X) * 3 // 100
    model.fit(X[old], y[old])
    model.save(tmp_path / "model")
    assert_allclose(expected(mtl.load(tmp_path / "model"), X[old]), expected(model, X[old]))

    at_once = model.adapt(X[~old], y[~old])
    in_turn = model.adapt(X[~old & early], y[~old & early])
    in_turn = in_turn.update(X[~old & ~early], y[~old & ~early])
    assert_allclose(at_once.coef_[2:], model.coef_)
    assert_allclose(in_turn.coef_, at_once.coef_, atol=0.15)
    assert len(model.group_frame("week")) == 5


def test_a_task_feature_and_a_group_explain_part_worths():
    rng, row = np.random.default_rng(0), np.arange(300 * 10 * 3)
    X = pd.DataFrame({"task": row // 30, "choice_set": row // 3, "x": rng.normal(size=len(row))})
    X = X.assign(age=rng.uniform(20, 60, 300)[X["task"]], item=rng.integers(10, size=len(row)))
    appeal = np.linspace(-1, 1, 10)
    utility = (X["age"] - 30) / 20 * X["x"] + appeal[X["item"]] + rng.gumbel(size=len(row))
    y = utility == utility.groupby(X["choice_set"]).transform("max")
    inner = mtl.HierarchicalMTL(task_features=["age"], groups=["item"])
    model = mtl.MultiTaskChoice(inner).fit(X, y)
    assert_allclose(model.population_frame()["estimate"], [-1.5, 0.05], rtol=0.15)
    assert_allclose(model.coef_frame()["x"], (X["age"][::30] - 30) / 20, atol=0.3)
    assert_allclose(model.group_frame("item")["(intercept)"], appeal, atol=0.2)


@pytest.mark.parametrize("kind", KINDS)
def test_a_weight_is_a_number_of_repeats(kind):
    model, X, y = table_of(kind)
    twice = (X.index // 3 % 2 == 0).astype(bool)
    again = X[twice].assign(choice_set=X["choice_set"] + 1000) if kind == "choice" else X[twice]
    repeated = model.fit(pd.concat([X, again]), np.append(y, y[twice])).coef_
    assert_allclose(model.fit(X, y, 1.0 + twice).coef_, repeated, atol=1e-3)


@pytest.mark.parametrize("kind", ["binomial", "choice"])
def test_dask_gives_the_same_model_though_partitions_divide_sets(kind, monkeypatch):
    model, X, y = table_of(kind, n_tasks=8)
    predicted, score = expected(model.fit(X, y), X), model.score(X, y)
    lazy = dd.from_pandas(X.assign(y=y), chunksize=len(X) // 2 + 1)
    monkeypatch.setattr(objective, "KEPT_NUMBERS", 0)
    model.fit(features := lazy.drop(columns="y"), lazy["y"])
    assert_allclose(expected(model, features).compute(), predicted, rtol=1e-5)
    assert model.score(features, lazy["y"]) == pytest.approx(score)


def test_a_set_is_not_divided_between_blocks():
    _, X, y = short_choices(7, 40_000, 0, n_tasks=1)
    model = mtl.MultiTaskChoice(ALONE)
    forward = model.fit(X := X.drop(columns="task"), y).coef_
    assert_allclose(model.fit(X[::-1], y[::-1]).coef_, forward, atol=1e-7)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("estimator", [None, mtl.MeanRegularizedMTL(coupling=0.1, **GIVEN)])
def test_zeros_beside_millions(family, estimator):
    _, X, _ = table_of("poisson", n_tasks=40, n_rows=6)
    mean = np.exp(14 + X["x"]) * (X["task"] > 4)
    y = np.random.default_rng(0).poisson(mean)
    predicted = mtl.MultiTaskGLM(estimator, family=family).fit(X, y).predict(X)
    assert_allclose(predicted[mean > 0], mean[mean > 0], rtol=0.01)
    assert 0 < predicted[mean == 0].mean() < 1.5


@pytest.mark.parametrize("kind", KINDS[1:-1])
def test_intervals_cover_new_rows_and_stay_in_range(kind):
    model, X, y = table_of(kind, n_tasks=150, n_rows=12)
    training = X.groupby("task").cumcount() < 5
    low, high = model.fit(X[training], y[training]).predict_interval(X[~training], 0.8)
    new = y[~training]
    assert ((low < new) & (new < high)).mean() < 0.84
    assert ((low <= new) & (new <= high)).mean() > 0.77
    assert kind == "student_t" or low.min() >= 0
    assert kind != "binomial" or high.max() <= 5
    if kind in ("binomial", "poisson"):  # only their likelihoods preserve the total
        assert model.predict(X[training]).sum() == pytest.approx(y[training].sum(), rel=0.02)


@pytest.mark.parametrize(
    ("settings", "y", "size", "message"),
    [
        ({}, -1, 5, "y is -1 in the row at index 7"),
        ({}, 0.5, 5, "y is 0.5 in the row at index 7"),
        ({"exposure": "n"}, 1, 0, "'n' is 0 in the row at index 7"),
        ({"family": "binomial", "trials": "n"}, 6, 5, "index 7. That is more successes"),
        ({"family": "binomial", "trials": "n"}, 1, 2.5, "'n' is 2.5 in the row at index 7"),
        ({"family": "gamma"}, 0, 5, "y is 0 in the row at index"),
        ({"trials": "n"}, 1, 5, "takes no trials"),
        ({"exposure": "days"}, 1, 5, "'days', which is not a column"),
        ({"family": "normal"}, 1, 5, "family must be"),
    ],
)
def test_bad_input_is_named(settings, y, size, message):
    _, X, good = table_of("binomial")
    X = X.assign(n=np.where(X.index == 7, size, 5))
    with pytest.raises(ValueError, match=message):
        mtl.MultiTaskGLM(**settings).fit(X, np.where(X.index == 7, y, good))


def test_bad_choices_and_misplaced_targets_are_named():
    model, X, y = table_of("choice")
    for value, count in [(True, 3), (False, 0)]:
        with pytest.raises(ValueError, match=f"is {count} in the row at index 6"):
            model.fit(X, y.mask(X["choice_set"] == 2, value))
    with pytest.raises(ValueError, match="one weight"):
        model.fit(X, y, X.index + 1.0)
    _, X, counts = table_of("binomial")
    for target in (counts, counts / 5):
        with pytest.raises(ValueError, match="MultiTaskGLM"):
            mtl.MultiTaskClassifier().fit(X, target)
    with pytest.raises(ValueError, match="0 in every row"):
        mtl.MultiTaskGLM().fit(X, 0 * counts)


def test_compare_scores_by_deviance():
    pooled = mtl.PooledRidge(**GIVEN)
    _, X, y = table_of("poisson", n_tasks=8)
    folds = list(mtl.WithinTaskKFold(2).split(X))
    model = mtl.MultiTaskGLM(pooled)
    mean = cross_val_predict(model, X, y, cv=folds)
    found = mtl.compare(X, y, estimators=model, cv=2)["deviance"].item()
    saturated = -2 * stats.poisson.logpmf(y, y).mean()
    assert found == pytest.approx(mean_poisson_deviance(y, mean) + saturated)

    model, labels = mtl.MultiTaskClassifier(pooled), np.where(y > 0, "some", "none")
    chances = cross_val_predict(model, X, labels, cv=folds, method="predict_proba")
    found = mtl.compare(X, labels, estimators=model, cv=2)["deviance"].item()
    assert found == pytest.approx(2 * log_loss(labels, chances))
    with pytest.raises(ValueError, match="not scored in the same way"):
        mtl.compare(X, y, estimators=[mtl.MultiTaskGLM(), pooled])

    model, X, y = table_of("choice")
    assert 1 < mtl.compare(X, y, estimators=model, cv=2)["deviance"].item() < 2 * np.log(3)


@pytest.mark.parametrize("name", ["MultiTaskGLM", "MultiTaskChoice", "MultiTaskClassifier"])
def test_the_example_runs(name):
    (example,) = doctest.DocTestFinder(recurse=False).find(getattr(mtl, name), globs={})
    assert example.examples and not doctest.DocTestRunner().run(example).failed


@pytest.mark.parametrize(("n_tasks", "n_features", "seed"), [(60, 300, 0), (15, 200, 4)])
def test_a_wide_classifier_settles(n_tasks, n_features, seed, monkeypatch):
    "The features separate the outcomes, so only the prior holds the overall scale."
    monkeypatch.setattr(propagation, "_MOST_SWEEPS", 60)
    monkeypatch.setattr(mixed, "warn_if_unsettled", (ends := []).append)
    X, y = mtl.datasets.make_similar_tasks(
        n_tasks=n_tasks, n_features=n_features, n_rows=10, random_state=seed, return_X_y=True
    )
    model = mtl.MultiTaskClassifier().fit(X, y > y.median())
    (settled,) = ends
    assert settled.remaining <= propagation.TOLERANCE
    assert model.score(X, y > y.median()) > 0.95


@pytest.mark.parametrize(("n_tasks", "n_rows", "n_features"), [(18, 10, 110), (20, 5, 30)])
def test_student_t_settles_when_the_tasks_can_absorb_the_noise(n_tasks, n_rows, n_features):
    X, y = mtl.datasets.make_similar_tasks(
        n_tasks=n_tasks, n_features=n_features, n_rows=n_rows, random_state=0, return_X_y=True
    )
    robust, plain = mtl.MultiTaskGLM(family="student_t").fit(X, y), mtl.HierarchicalMTL().fit(X, y)
    assert np.corrcoef(robust.coef_.ravel(), plain.coef_.ravel())[0, 1] > 0.97


@pytest.mark.parametrize("kind", ["gamma", "student_t"])
def test_intervals_cover_on_pairs_whose_slopes_could_imitate_the_noise(kind):
    X = pd.DataFrame({"task": np.repeat(np.arange(60), 2), "after": np.tile([0, 1], 60)})
    covered = []
    for rng in map(np.random.default_rng, range(12)):
        eta = 1.5 + rng.normal(size=60)[X["task"]] + X["after"].to_numpy() / 2
        model = mtl.MultiTaskGLM(family=kind).fit(X, DRAWS[kind](rng, eta))
        (low, high), again = model.predict_interval(X, level=0.9), DRAWS[kind](rng, eta)
        covered.append((low < again) & (again < high))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.025)


def test_many_attributes_and_few_choices_give_the_true_scale():
    model = mtl.MultiTaskChoice().fit(*wide_choices(10, 5, 0, n_tasks=600))
    assert model.population_frame()["estimate"].mean() == pytest.approx(0.5, rel=0.12)
    assert model.variance_frame()["standard_deviation"].mean() == pytest.approx(1, rel=0.12)


def test_what_a_set_shares_has_no_effect_on_its_choice():
    model, X, y = table_of("choice", n_tasks=100)
    shifts = 100 * np.random.default_rng(0).normal(size=len(X))[X["choice_set"]]
    assert_allclose(model.fit(X, y).coef_, model.fit(X.assign(x=X.x + shifts), y).coef_, atol=1e-3)
    model = mtl.MultiTaskChoice(mtl.HierarchicalMTL(groups={"region": ["x"]}))
    variances = model.fit(X.assign(region=X["task"] % 8), y).variance_frame()
    assert "(intercept)" not in variances.index.get_level_values("term")


def test_a_lone_task_has_the_standard_errors_of_statsmodels_at_the_defaults():
    _, X, y = short_counts("poisson", 300, 0, n_tasks=1)
    reference = sm.GLM(y, sm.add_constant(X[["x"]], prepend=False), sm.families.Poisson()).fit()
    ours = mtl.MultiTaskGLM().fit(X, y).population_frame()
    assert_allclose(ours["standard_error"], reference.bse, rtol=0.02)


def test_student_t_refuses_a_target_that_is_mostly_one_value():
    model, X, y = table_of("student_t")
    with pytest.raises(ValueError, match="75% of y is one value"):
        model.fit(X, y * (X.index % 4 == 0))


@pytest.mark.parametrize("share", [0.8, 0.95, 1.0])
def test_student_t_finds_the_value_that_a_task_nearly_always_has(share):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"task": np.arange(1000) // 5, "x": rng.normal(size=1000)})
    usual = 3 * rng.normal(size=200)[X["task"]]
    y = usual + (rng.random(1000) > share) * rng.normal(size=1000)
    predicted = mtl.MultiTaskGLM(family="student_t").fit(X, y).predict(X)
    assert np.quantile(np.abs(predicted - usual), 0.9) < 1e-3


def test_student_t_lets_a_target_of_a_billion_go():
    X, clean, _, _ = with_outliers(0)
    model = mtl.MultiTaskGLM(family="student_t")
    spoiled = model.fit(X, clean.mask(X.index == 7, 1e9)).coef_
    assert np.abs(spoiled - model.fit(X, clean).coef_).mean() < 0.05
