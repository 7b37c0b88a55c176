"""StructuredMTL: constraints in the user's units, limiting cases, new tasks and refusals."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from mtl_manifold_miqp import (
    ClusteredMTL,
    MeanRegularizedMTL,
    SignConstrainedMTL,
    SingleTaskRidge,
    SparseMTL,
    StructuredMTL,
)
from mtl_manifold_miqp.datasets import make_clustered_tasks, make_sparse_tasks

PLAIN = {"alpha": 0.05, "fit_intercept": False, "standardize": False, "task_weight": "equal"}
COUPLED = {"n_clusters": 2, "coupling": 0.5}
VARIANTS = {
    "A1": {"sign_scope": "all"},
    "A2": {"cluster_features": [1, 2], "sign_scope": "all", "sign_features": [3, 4]},
    "A3": {"sign_scope": "cluster"},
    "A4": {"max_features": 2},
    "A5": {"max_features": 2, "support_scope": "cluster"},
    "A6": {"max_features": 2, "support_scope": "task"},
    "A7": {"cluster_features": 2, "sign_scope": "all", "sign_features": 3},
}


@pytest.fixture(scope="module")
def table():
    sizes = [2, 4, 5, 6, 6, 8]
    return make_clustered_tasks(
        n_tasks=6, n_features=4, n_clusters=2, n_rows=sizes, spread=0.5, return_X_y=True
    )


def assert_constraints_hold(model, n_common=0):
    if model.sign_scope:
        signs = model.signs_[model.labels_] if model.sign_scope == "cluster" else model.signs_
        assert (model.coef_ * signs >= 0).all()
        expected = model.sign_features or model.coef_.shape[1] - n_common
        assert (
            np.count_nonzero(signs, axis=-1)
            == (expected if np.isscalar(expected) else len(expected))
        ).all()
    if model.max_features:
        kept = model.support_[model.labels_] if model.support_scope == "cluster" else model.support_
        assert not (model.coef_ * ~kept).any()
        assert kept.sum(axis=-1).max() <= model.max_features + n_common


@pytest.mark.parametrize("name", VARIANTS)
def test_the_certificate_is_of_the_returned_coefficients(table, name):
    X, y = table
    model = StructuredMTL(**COUPLED, **PLAIN, **VARIANTS[name], n_jobs=1).fit(X, y)
    loss = ((model.predict(X) - y) ** 2).groupby(X["task"]).mean().sum()
    spread = (model.coef_ - model.centers_[model.labels_])[:, model.clustered_]
    objective = loss + 0.05 * np.sum(model.coef_**2) + 0.5 * np.sum(spread**2)
    assert model.certificate_.status == "optimal"
    assert model.certificate_.objective == pytest.approx(objective, rel=1e-9)
    assert_constraints_hold(model)
    assert "Proven optimal" in str(model.summary())

    shuffled = X.sample(frac=1, random_state=0)
    again = StructuredMTL(
        **COUPLED, **PLAIN, **VARIANTS[name], solver="gurobi", random_state=1, n_jobs=1
    )
    np.testing.assert_allclose(again.fit(shuffled, y[shuffled.index]).coef_, model.coef_, atol=1e-8)
    np.testing.assert_array_equal(again.labels_, model.labels_)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_copy_of_a_known_task_adapts_to_the_same_model(table, name):
    X, y = table
    model = StructuredMTL(**COUPLED, **PLAIN, **VARIANTS[name], n_jobs=1).fit(X, y)
    adapted = model.adapt(X.assign(task=X["task"] + 100), y)
    np.testing.assert_array_equal(adapted.coef_[:6], model.coef_)
    np.testing.assert_allclose(adapted.coef_[6:], model.coef_, atol=1e-8)
    assert_constraints_hold(adapted)


@pytest.mark.parametrize(
    ("parameters", "simpler"),
    [
        ({"n_clusters": 1, "coupling": 0.5}, MeanRegularizedMTL(coupling=0.5)),
        ({"n_clusters": 2, "coupling": 0}, SingleTaskRidge()),
        ({"n_clusters": None}, SingleTaskRidge()),
        ({"n_clusters": 6, "coupling": 0.5, "sign_scope": "cluster"}, SingleTaskRidge()),
        ({**COUPLED, "max_features": 4, "cluster_features": 4}, ClusteredMTL(**COUPLED)),
        ({"n_clusters": 1, "coupling": 0, "sign_scope": "cluster"}, SignConstrainedMTL()),
        ({"n_clusters": None, "max_features": 2}, SparseMTL(max_features=2)),
        (
            {"n_clusters": None, "sign_scope": "all", "signs": {"x0": "-", "x1": "free"}},
            SignConstrainedMTL(signs={"x0": "-", "x1": "free"}),
        ),
    ],
)
@pytest.mark.parametrize("solver", ["auto", "gurobi"])
def test_limiting_cases(table, parameters, simpler, solver):
    given = {"alpha": 0.05, "intercept_alpha": 0.1}
    model = StructuredMTL(**parameters, **given, solver=solver, n_jobs=1).fit(*table)
    np.testing.assert_allclose(
        model.coef_, simpler.set_params(**given).fit(*table).coef_, atol=1e-8
    )
    assert model.certificate_.status == "optimal"


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"sign_features": 2}, "Set sign_scope"),
        ({"support_scope": "task"}, "Set max_features"),
        ({"n_clusters": None, "sign_scope": "cluster"}, "makes no clusters"),
        ({"n_clusters": None, "coupling": 1.0}, "one common centre"),
        ({"coupling": 0, "cluster_features": ["x0"]}, "none is"),
        ({"cluster_features": 5}, "more features than the 4"),
        ({"cluster_features": ["price"]}, "'price', which is not a feature"),
        ({"cluster_features": []}, "one or more features"),
        ({"sign_scope": "task"}, "sign_scope"),
        ({"n_clusters": 7}, "more than the number of tasks"),
        ({"solver_options": {"Threads": 1}}, "Name it"),
    ],
)
def test_senseless_combinations_are_refused(table, parameters, reason):
    with pytest.raises(ValueError, match=reason):
        StructuredMTL(**parameters).fit(*table)


def test_auto_finds_the_planted_structure():
    data = make_clustered_tasks(n_tasks=12, n_features=3, n_clusters=2, n_rows=10)
    model = StructuredMTL().fit(data.data, data.target)
    assert (model.n_clusters_, model.certificate_.solver) == (2, "exact")

    data = make_sparse_tasks(n_tasks=6, n_rows=15, n_features=8, n_informative=2)
    model.set_params(n_clusters=None, max_features="auto").fit(data.data, data.target)
    np.testing.assert_array_equal(model.support_, data.coef.any(axis=0))
    assert not hasattr(model, "labels_")


@pytest.mark.parametrize(
    ("data", "name"), [("parkinsons", "A3"), ("parkinsons", "A7"), ("school", "A5")]
)
def test_real_data_gets_a_feasible_model_and_a_bound(real_data, data, name):
    X, y = real_data(data)
    given = {"alpha": 0.01, "intercept_alpha": 0.01}
    model = StructuredMTL(
        n_clusters=3, coupling=1.0, time_limit=0.5, n_jobs=1, **given, **VARIANTS[name]
    )
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    ridge = StructuredMTL(n_clusters=None, **given).fit(X, y).certificate_.objective
    assert ridge * (1 - 1e-9) <= model.certificate_.lower_bound < model.certificate_.objective
    is_constant = pd.get_dummies(X).groupby("task").nunique().max() == 1
    assert_constraints_hold(model, n_common=is_constant.sum())
