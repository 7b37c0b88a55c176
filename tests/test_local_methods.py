"""Alternating minimisation, ADMM and BCD return feasible models that never beat a proven bound."""

from dataclasses import replace

import numpy as np
import pytest

from mtl_manifold_miqp import ClusteredMTL, SignConstrainedMTL
from mtl_manifold_miqp.core.quadratics import Quadratics
from mtl_manifold_miqp.datasets import make_clustered_tasks, make_similar_tasks
from mtl_manifold_miqp.solvers.admm import _Sweeper, admm_signs, bcd_signs
from mtl_manifold_miqp.solvers.am import alternating_minimization
from mtl_manifold_miqp.solvers.certificate import Search
from mtl_manifold_miqp.solvers.clusters.exact import exact_clustering
from mtl_manifold_miqp.solvers.patterns.exact import exact_signs
from mtl_manifold_miqp.solvers.patterns.restricted import FREE, NEGATIVE, POSITIVE, UNDECIDED, ZERO

CODES = np.array([UNDECIDED, UNDECIDED, UNDECIDED, POSITIVE, NEGATIVE, FREE, ZERO])


def draw(seed, n_tasks=7):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(1, 10)
    X, y = rng.normal(size=(n_tasks, n_rows, len(CODES))), rng.normal(size=(n_tasks, n_rows))
    return Quadratics.from_arrays(X, y, 10 ** rng.uniform(-3, 0))


@pytest.mark.parametrize("seed", range(15))
def test_alternating_minimization_is_feasible_and_above_the_bound(seed):
    problem, n_clusters, coupling = draw(seed), 1 + seed % 4, 10.0 ** (seed % 5 - 2)
    proof = Search(problem, n_jobs=1)
    exact_clustering(problem, n_clusters, coupling, proof)
    assert proof.gap <= 1e-6
    for temperature in (0.0, 1e-9, 0.3, 100.0):
        found = alternating_minimization(
            problem, n_clusters, coupling, Search(problem), seed, temperature
        )
        tie = coupling * np.sum((found.weights - found.centers[found.labels]) ** 2)
        assert found.objective == pytest.approx(problem.values(found.weights).sum() + tie)
        assert found.objective >= proof.lower_bound * (1 - 1e-9)
        assert set(found.labels) == set(range(n_clusters))


@pytest.mark.parametrize("temperature", [0.0, 0.5])
def test_copies_of_one_task_leave_no_centre_empty(temperature):
    problem = draw(0).take(np.zeros(5, dtype=int))
    found = alternating_minimization(problem, 4, 1.0, Search(problem), 0, temperature)
    assert set(found.labels) == {0, 1, 2, 3}
    np.testing.assert_allclose(found.centers, problem.minimizers()[:4], atol=1e-9)


@pytest.mark.parametrize("method", [admm_signs, bcd_signs])
@pytest.mark.parametrize("seed", range(12))
def test_sign_methods_are_feasible_and_above_the_bound(method, seed):
    problem = draw(seed, n_tasks=1 + seed % 6)
    proof = Search(problem, n_jobs=1)
    exact_signs(problem, CODES, proof)
    found = method(problem, CODES, Search(problem, time_limit=np.inf if seed % 4 else 0))
    assert proof.gap <= 1e-6
    assert found.objective >= proof.lower_bound * (1 - 1e-9)
    assert found.objective == pytest.approx(problem.values(found.weights).sum())
    np.testing.assert_array_equal(found.codes[3:], CODES[3:])
    assert (found.weights[:, :5] * found.codes[:5] >= 0).all()
    assert not found.weights[:, 6].any()


def test_one_sweep_ties_all_tasks_and_not_only_neighbours():
    problem = Quadratics.from_arrays(np.ones((3, 1, 1)), np.array([[1.0], [0.0], [-2.0]]), 0.1)
    state = _Sweeper(problem, np.array([UNDECIDED]))
    state.sweep()
    np.testing.assert_allclose(state.weights.ravel(), [0, 0, -2 / 1.1])


@pytest.mark.parametrize(
    "method",
    [
        lambda problem: admm_signs(problem, CODES, Search(problem)),
        lambda problem: bcd_signs(problem, CODES, Search(problem)),
        lambda problem: alternating_minimization(problem, 3, 1.0, Search(problem), 0),
        lambda problem: alternating_minimization(problem, 3, 1.0, Search(problem), 0, 0.2),
    ],
    ids=["admm", "bcd", "hard", "soft"],
)
@pytest.mark.parametrize("scale", [1e-7, 1e7])
def test_task_order_and_target_scale_do_not_matter(method, scale):
    problem, order = draw(3), np.random.default_rng(0).permutation(7)
    scaled = replace(problem, linear=scale * problem.linear, constant=scale**2 * problem.constant)
    expected = method(problem).weights[order]
    np.testing.assert_allclose(method(scaled.take(order)).weights / scale, expected, atol=1e-8)


def test_estimators_call_their_local_methods_local():
    given = {"alpha": 0.01, "fit_intercept": False}
    X, y = make_similar_tasks(n_tasks=6, n_features=4, return_X_y=True)
    for solver in ("admm", "bcd"):
        model = SignConstrainedMTL(solver=solver, **given).fit(X, y)
        assert model.certificate_.status == "local"
        assert (model.coef_ * model.signs_ >= 0).all()

    data = make_clustered_tasks(n_tasks=12, n_features=3, n_clusters=2, n_rows=20)
    model = ClusteredMTL(n_clusters=2, coupling=0.1, solver="am", **given)
    assert model.fit(data.data, data.target).certificate_.status == "local"
    assert len(set(zip(model.labels_, data.labels, strict=True))) == 2
