"""Estimates, errors, tests and variances, against lme4's stored answers and exact theory."""

import numpy as np
import pandas as pd
import pytest
from mixed_designs import DESIGNS, differences, lme4_answers
from numpy.testing import assert_allclose

import mtl_manifold_miqp as mtl

POSTERIOR = [mtl.HierarchicalMTL, mtl.ManifoldMTL, mtl.AutoMTL]


@pytest.mark.parametrize("name", DESIGNS)
def test_reml_matches_lme4_to_three_digits(name):
    try:
        X, y = DESIGNS[name].load()
    except FileNotFoundError as error:
        pytest.skip(str(error))
    model = mtl.HierarchicalMTL(covariance="reml", **DESIGNS[name].parameters).fit(X, y)
    found = differences(model, X, lme4_answers()[name])
    assert not found.pop("df") > 0.05  # lmerTest uses the observed information, on small tables
    assert max(found.values()) < 1e-3, found


@pytest.mark.parametrize("form", ["ml", "reml"])
def test_the_likelihood_allows_for_weights_and_groups(form):
    X, y = DESIGNS["Penicillin"].load()
    weights = 1.0 + np.arange(len(y)) % 3
    model = mtl.HierarchicalMTL(task="plate", groups="sample", covariance=form).fit(X, y, weights)
    plate, sample, noise = model.variance_frame()["variance"]
    same = {name: X[name].to_numpy()[:, None] == X[name].to_numpy() for name in X}
    V = plate * same["plate"] + sample * same["sample"] + np.diag(noise * weights.mean() / weights)
    precision = np.linalg.inv(V)
    residuals = y - (precision @ y).sum() / precision.sum()
    deviance = np.linalg.slogdet(2 * np.pi * V)[1] + residuals @ precision @ residuals
    deviance += (form == "reml") * np.log(precision.sum() / (2 * np.pi))
    assert model.log_likelihood_ == pytest.approx(-deviance / 2)


@pytest.mark.parametrize("kind", POSTERIOR)
def test_a_category_has_finite_errors_and_its_contrasts_are_near_lme4s(kind):
    design = DESIGNS["ChickWeight"]
    X, y = design.load()
    model = kind(**design.parameters).fit(X, y)
    table = model.population_frame()
    assert list(table) == ["estimate", "standard_error", "df", "low", "high", "p_value"]
    assert table["estimate"].filter(regex="^Diet").sum() == pytest.approx(0, abs=1e-9)
    errors = kind(task="Chick").fit(X, y).standard_errors().filter(like="Diet")
    assert errors.max(axis=None) < 4  # lme4 gives the differences about 2.4
    assert np.ptp(errors, axis=0).max() < 1e-9
    found = differences(model, X, lme4_answers()["ChickWeight"])
    assert max(found["estimate"], found["standard_error"]) < 0.15


@pytest.mark.parametrize("covariance", ["auto", "reml"])
def test_a_redundant_column_is_named_and_leaves_the_others_alone(covariance):
    X, y = DESIGNS["Orthodont"].load()
    model = mtl.HierarchicalMTL(task="Subject", covariance=covariance)
    expected = model.fit(X, y).population_frame()
    model.fit(X.assign(flat=7.0, girl=X["Sex"] == "Female"), y)
    with pytest.warns(UserWarning, match="No estimate for 'flat', 'girl'"):
        table = model.population_frame()
    assert table.loc[["flat", "girl"]].isna().all(axis=None)
    columns = ["estimate", "standard_error"]
    assert_allclose(table.loc[expected.index, columns], expected[columns], rtol=0.01)
    assert "No estimate for 'flat'" in str(model.summary())
    with pytest.raises(ValueError, match="'girl' is constant, or a combination"):
        model.contrast({"girl": 1})
    with pytest.raises(ValueError, match="'Sex=Boy' is not a term"):
        model.contrast({"Sex=Boy": 1})


def test_a_placebo_given_to_a_few_whole_subjects_is_seldom_significant():
    X, y = DESIGNS["sleepstudy"].load()
    subjects, rng = pd.factorize(X["Subject"])[0], np.random.default_rng(0)
    tables = [X.assign(treated=rng.permutation(18)[subjects] % 2) for _ in range(200)]
    models = [mtl.HierarchicalMTL(task="Subject").fit(table, y) for table in tables]
    p_values = np.array([model.contrast({"treated": 1})["p_value"] for model in models])
    assert 0.02 < np.mean(p_values < 0.05) < 0.085
    assert 0.4 < np.mean(p_values < 0.5) < 0.6


def test_intervals_for_means_cover_them():
    covered = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        tasks, weeks = np.divmod(np.arange(20 * 8), 8)
        X = pd.DataFrame({"task": tasks, "week": weeks, "x": rng.normal(size=160)})
        overall = 3 + X["x"] + rng.normal(size=8)[weeks]
        own = overall + rng.normal(size=20)[tasks] + rng.normal(0, 0.5, 20)[tasks] * X["x"]
        model = mtl.HierarchicalMTL(groups=["week"]).fit(X, own + rng.normal(size=160))
        ends = [model.predict_interval(X, kind="mean", population=p) for p in (False, True)]
        pairs = zip(ends, (own, overall), strict=True)
        covered.append([np.mean((low < mean) & (mean < high)) for (low, high), mean in pairs])
    assert_allclose(np.mean(covered, axis=0), 0.9, atol=0.05)


@pytest.mark.parametrize("kind", POSTERIOR)
def test_a_task_feature_means_the_same_in_every_table(kind):
    X, y = DESIGNS["ChickWeight"].load()
    model = kind(task="Chick", task_features=["Diet"]).fit(X, y)
    population, own = model.population_frame(), model.coef_frame(intercept=True)
    diets = own.filter(like="Diet").mean()
    distance = (diets - population["estimate"]) / population["standard_error"]
    assert distance.dropna().abs().max() < 1.5

    columns = pd.get_dummies(X, columns=["Diet"], prefix_sep="=").assign(**{"(intercept)": 1})
    by_hand = np.vecdot(columns[own.columns].to_numpy(float), own.loc[X["Chick"]].to_numpy())
    assert_allclose(by_hand, model.predict(X), atol=1e-8)

    row = X[:1].assign(Time=21)
    diet = f"Diet={row['Diet'].iloc[0]}"
    expected = model.contrast({"(intercept)": 1, "Time": 21, diet: 1, f"Time:{diet}": 21})
    ends = model.predict_interval(row, level=0.95, kind="mean", population=True)
    assert_allclose(np.ravel(ends), expected[["low", "high"]], rtol=1e-4)


@pytest.mark.parametrize("weights", [["Days"], {"Days": "a"}, {"Days": np.nan}])
def test_a_contrast_takes_only_numbers_by_name(weights):
    model = mtl.HierarchicalMTL(task="Subject").fit(*DESIGNS["sleepstudy"].load())
    with pytest.raises((TypeError, ValueError), match=r"weights must be|finite number"):
        model.contrast(weights)
