"""MultiTaskClassifier: the objective it minimises, the models it wraps, and awkward labels."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from mtl_manifold_miqp import (
    AutoMTL,
    ClusteredMTL,
    FeatureLearningMTL,
    HierarchicalMTL,
    ManifoldMTL,
    MeanRegularizedMTL,
    MultiTaskClassifier,
    PooledRidge,
    SignConstrainedMTL,
    SingleTaskRidge,
    SparseMTL,
    StructuredMTL,
)
from mtl_manifold_miqp.datasets import make_clustered_tasks, make_similar_tasks
from mtl_manifold_miqp.fitting.clustered import Clustered
from mtl_manifold_miqp.fitting.families import Logistic
from mtl_manifold_miqp.fitting.newton import _Validation
from mtl_manifold_miqp.fitting.objective import Objective, Passes
from mtl_manifold_miqp.inputs.outcomes import Outcome
from mtl_manifold_miqp.inputs.reading import Preparation

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

GIVEN = {"alpha": 0.01, "intercept_alpha": 0.1}
CURVE = {"coupling": 0.1, "n_components": 1, "n_neighbors": 4, **GIVEN}
MODELS = [
    SingleTaskRidge(**GIVEN),
    PooledRidge(**GIVEN),
    MeanRegularizedMTL(),
    FeatureLearningMTL(**GIVEN),
    ManifoldMTL(method="projection", **CURVE),
    ManifoldMTL(method="gradient", **CURVE),
    ManifoldMTL(method="posterior", n_components=1),
    HierarchicalMTL(),
    AutoMTL(),
    StructuredMTL(n_clusters=2, coupling=0.1, sign_scope="all", **GIVEN),
    ClusteredMTL(n_clusters=2, coupling=0.1, **GIVEN),
    SignConstrainedMTL(**GIVEN),
    SparseMTL(max_features=2, **GIVEN),
    SparseMTL(max_features=2, scope="task", **GIVEN),
]


def labelled(make=make_similar_tasks, strength=1.0, **size):
    """A table, logistic labels, and the true probabilities."""
    X, log_odds = make(noise=0, random_state=3, return_X_y=True, **size)
    chance = expit(strength * log_odds.to_numpy())
    return X, (np.random.default_rng(0).random(len(X)) < chance).astype(int), chance


@pytest.fixture
def table():
    return labelled(n_tasks=6, n_rows=25, n_features=3, spread=0.5)[:2]


def ridge_classifier(**options):
    return MultiTaskClassifier(SingleTaskRidge(**GIVEN | options))


@pytest.mark.parametrize("estimator", MODELS, ids=lambda model: type(model).__name__)
def test_every_model_survives_awkward_tasks_and_adapts(estimator):
    X, y, _ = labelled(n_tasks=14, n_rows=[1] + [80] * 13, n_features=3, spread=0.3)
    task = X["task"]
    y[task == 1], y[task == 2] = 1, X["x0"][task == 2] > 0  # one class; separable
    training, known = X.groupby("task").cumcount() < 25, task < 12
    model = MultiTaskClassifier(estimator).fit(X[training & known], y[training & known])
    assert np.abs(model.coef_).max() < 20
    assert not hasattr(model, "certificate_")
    assert getattr(model.estimator_, "certificate_", None) is None
    assert "log-odds of 1 against 0" in str(model.summary())

    adapted = model.adapt(X[training & ~known], y[training & ~known])
    np.testing.assert_array_equal(adapted.coef_[:12], model.coef_)
    assert len(model.estimator_.tasks_) == 12 and len(adapted.estimator_.tasks_) == 14
    for rows in (~training & known & (task > 2), ~training & ~known):
        assert log_loss(y[rows], adapted.predict_proba(X[rows])) < 0.55


@pytest.mark.parametrize("task_weight", ["rows", "equal"])
def test_the_mean_model_minimises_its_logistic_objective(task_weight):
    sizes = np.array([3, 10, 40])
    X, y, _ = labelled(n_tasks=3, n_rows=sizes, n_features=2, spread=1)
    plain = {"fit_intercept": False, "standardize": False, "task_weight": task_weight}
    model = MultiTaskClassifier(MeanRegularizedMTL(alpha=0.01, coupling=0.2, **plain)).fit(X, y)
    divisors = sizes[X["task"]] if task_weight == "equal" else sizes.mean()

    def objective(flat):
        w = flat.reshape(3, 2)
        margins = (2 * y - 1) * np.vecdot(X[["x0", "x1"]].to_numpy(), w[X["task"]])
        deviance = np.sum(2 * np.logaddexp(0, -margins) / divisors)
        return deviance + 0.01 * np.sum(w**2) + 0.2 * np.sum((w - w.mean(axis=0)) ** 2)

    expected = minimize(objective, np.zeros(6), tol=1e-9).x
    np.testing.assert_allclose(model.coef_.ravel(), expected, atol=1e-4)


@pytest.mark.parametrize(("alpha", "strength"), [(0.1, 1), (1e-6, 1), (1e-6, 1000)])
def test_one_weighted_task_is_logistic_regression(alpha, strength):
    X, y, _ = labelled(strength=strength, n_tasks=1, n_rows=80, n_features=3)
    X, weights = X.drop(columns="task") + 2, np.random.default_rng(1).uniform(0, 3, 80)
    model = MultiTaskClassifier(SingleTaskRidge(task=None, alpha=alpha, standardize=False))
    expected = LogisticRegression(C=1 / (alpha * weights.sum()), tol=1e-12, solver="newton-cg")
    np.testing.assert_allclose(
        model.fit(X, y, weights).decision_function(X),
        expected.fit(X, y, weights).decision_function(X),
        rtol=1e-4,
        atol=1e-5,
    )


def test_a_free_intercept_of_a_one_class_task_stays_finite(table):
    X, y = table
    y[X["task"] == 0] = 1
    chances = ridge_classifier(intercept_alpha=0).fit(X, y).predict_proba(X[X["task"] == 0])
    assert (chances[:, 1] > 0.999).all() and (chances > 0).all()


def test_a_separable_table_is_tuned_without_running_away():
    X, y, _ = labelled(strength=1e6, n_tasks=8, n_rows=120, n_features=3)
    training = X.groupby("task").cumcount() < 20
    model = MultiTaskClassifier().fit(X[training], y[training])
    assert log_loss(y[~training], model.predict_proba(X[~training])) < 0.25


@pytest.mark.parametrize("strength", [0.3, 4, 30])
def test_auto_finds_the_lowest_cross_validated_deviance(strength):
    X, y, _ = labelled(strength=strength, n_tasks=10, n_rows=30, n_features=4)
    model = ridge_classifier(alpha="auto", fit_intercept=False).fit(X, y).estimator_
    data = Preparation(fit_intercept=False, outcome=Outcome("label")).read(X, 2.0 * y - 1)

    def deviance(alpha):
        "Every fold fitted from scratch, with no expansion standing in for the loss."
        validation = _Validation(Objective(Logistic(), Passes(data), data.statistics, "rows"))
        validation.folds()
        return validation.deviance(ridge_classifier(alpha=alpha).fit(X, y)._state.method)

    assert deviance(model.alpha_) < 1.002 * min(map(deviance, np.logspace(-4, 0, 9)))


def test_clusters_are_found_with_one_search(monkeypatch):
    size = {"n_tasks": 12, "n_rows": 60, "n_features": 3, "n_clusters": 2}
    X, y, _ = labelled(make_clustered_tasks, strength=3, **size)
    search, calls = Clustered.search, []
    monkeypatch.setattr(Clustered, "search", lambda *a: calls.append(1) or search(*a))
    model = MultiTaskClassifier(ClusteredMTL(n_clusters=2, coupling=0.1, **GIVEN)).fit(X, y)
    same = model.estimator_.labels_ == make_clustered_tasks(random_state=3, **size).labels
    assert same.all() or not same.any()
    assert len(calls) == 1
    assert "not proven optimal" in str(model.summary())


def test_constraints_hold_exactly(table):
    against = "-" if ridge_classifier().fit(*table).coef_[:, 0].mean() > 0 else "+"
    signed = MultiTaskClassifier(SignConstrainedMTL(signs={"x0": against}, **GIVEN)).fit(*table)
    assert signed.estimator_.signs_[0] == int(f"{against}1")
    assert (signed.coef_ * signed.estimator_.signs_ >= 0).all()
    sparse = MultiTaskClassifier(SparseMTL(max_features=1, **GIVEN)).fit(*table)
    assert sparse.coef_.any(axis=0).sum() == 1


@pytest.mark.parametrize("labels", [("no", "yes"), (True, False), (7, -1), (0.5, 1.5)])
@pytest.mark.parametrize("container", [list, pd.Series, pd.Categorical])
def test_any_two_labels(table, labels, container):
    X, y = table
    model = ridge_classifier().fit(X, container([labels[value] for value in y]))
    assert model.classes_.tolist() == sorted(labels)
    expected = ridge_classifier().fit(X, y).predict(X)
    assert model.predict(X).tolist() == [labels[value] for value in expected]


def test_tuning_ignores_row_order_and_which_class_comes_first(table):
    X, y = table
    forward, backward = (
        MultiTaskClassifier().fit(X, y),
        MultiTaskClassifier().fit(X[::-1], -y[::-1]),
    )
    np.testing.assert_allclose(forward.coef_, -backward.coef_, atol=1e-6)


def test_bad_labels_and_estimators_are_named(table):
    X, y = table
    for bad, message in [
        (0 * y, "1 class"),
        (X["task"].to_numpy() % 3, "Only binary"),
        (np.where(X.index < 3, np.nan, y), "y has 3 missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            ridge_classifier().fit(X, bad)
    with pytest.raises(ValueError, match="the target itself"):
        ridge_classifier().fit(X.assign(bought=y), pd.Series(y, name="bought"))
    with pytest.raises(ValueError, match="labels 2, but the classes are 0, 1"):
        ridge_classifier().fit(X, y).adapt(X.assign(task=9), y + 1)
    with pytest.raises(ValueError, match="model of this library"):
        MultiTaskClassifier(LogisticRegression()).fit(X, y)
    with pytest.raises(ValueError, match="larger alpha"):
        ridge_classifier(alpha=0).fit(X.assign(copy=X["x0"]), y)


def test_unknown_tasks_and_pickles(table):
    X, y = table
    model = pickle.loads(pickle.dumps(ridge_classifier().fit(X, y)))
    with pytest.warns(UserWarning, match="99"):
        unknown = model.decision_function(X[:1].assign(task=99))
    each = model.decision_function(X.iloc[[0] * 6].assign(task=range(6)))
    assert unknown == pytest.approx(each.mean())
    with pytest.raises(ValueError, match="99"):
        model.set_params(estimator__handle_unknown="error").predict(X.assign(task=99))


def test_the_inner_estimator_adapts_with_the_logistic_loss(table):
    X, y = table
    old = X["task"] < 5
    model = MultiTaskClassifier().fit(X[old], y[old])
    outer, inner = (each.adapt(X[~old], y[~old]) for each in (model, model.estimator_))
    np.testing.assert_array_equal(inner.coef_, outer.coef_)
    assert model.estimator_.noise == "auto"


def test_dask_gives_the_same_classifier(table):
    X, y = table
    y = np.array(["no", "yes"])[y]
    lazy = dd.from_pandas(X.assign(y=y), npartitions=2)
    features, expected = lazy.drop(columns="y"), ridge_classifier().fit(X, y)
    model = ridge_classifier().fit(features, lazy["y"])
    np.testing.assert_allclose(model.predict_proba(features).compute(), expected.predict_proba(X))
    assert model.predict(features).compute().tolist() == expected.predict(X).tolist()


@parametrize_with_checks([MultiTaskClassifier(MeanRegularizedMTL(task=None, coupling=1, **GIVEN))])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
