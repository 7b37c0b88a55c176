"""The kernel-map manifold and Algorithm 1, on awkward and rescaled problems."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import pdist

from mtl_manifold_miqp import ManifoldMTL
from mtl_manifold_miqp.core.quadratics import Quadratics
from mtl_manifold_miqp.datasets import make_curve_tasks
from mtl_manifold_miqp.solvers.manifolds.alternation import (
    MAX_TASKS,
    algorithm_one,
    fit_to_manifold,
)
from mtl_manifold_miqp.solvers.manifolds.kernel_map import learn_manifold

METHODS = ["projection", "gradient"]


def problem_for(coef, n_rows=4, scale=1.0):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(len(coef), n_rows, coef.shape[1]))
    y = (X @ coef[..., None])[..., 0] + 0.1 * rng.normal(size=X.shape[:2])
    return Quadratics.from_arrays(X, scale * y, alpha=0.05)


def fit(problem, coupling, method, n_components, n_neighbors):
    weights = algorithm_one(problem, coupling, method, n_components, n_neighbors)
    return weights, learn_manifold(weights, n_components, n_neighbors)


def random_points(n_points, n_features=3, seed=0):
    return np.random.default_rng(seed).normal(size=(n_points, n_features))


@pytest.mark.parametrize("seed", range(6))
def test_gradient_matches_finite_differences_with_the_own_point_left_out(seed):
    points = random_points(25, 4, seed)
    manifold = learn_manifold(points, 1 + seed % 3, n_neighbors=2 + seed)
    own = np.array([seed])
    numeric = approx_fprime(points[seed], lambda w: manifold.distance(w[None], own)[0][0])
    np.testing.assert_allclose(manifold.distance(points[own], own)[1][0], numeric, atol=1e-5)


def test_descent_lowers_the_mean_projection_distance():
    points, own = random_points(40), np.arange(40)
    means = [learn_manifold(points, 1, 4, n).distance(points, own)[0].mean() for n in (0, 2, 20)]
    assert means[0] > means[1] > means[2]


def test_an_outlier_is_not_its_own_projection():
    points = np.vstack([random_points(20), [[100, 0, 0]]])
    projected = learn_manifold(points, 1, 3).project(points, np.arange(21))
    assert projected[-1, 0] < 5


def test_separate_groups_project_onto_themselves():
    offsets = np.repeat(1000 * np.eye(3), 10, axis=0)
    points = offsets + random_points(30)
    projected = learn_manifold(points, 2, 3).project(points, np.arange(30))
    np.testing.assert_allclose(projected, offsets, atol=5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_tasks", [1, 2, 3, 12])
def test_identical_tasks_keep_their_ridge_fit(method, n_tasks):
    problem = problem_for(random_points(1)).take(np.zeros(n_tasks, dtype=int))
    weights, manifold = fit(problem, 5.0, method, 2, 10)
    np.testing.assert_allclose(weights, problem.minimizers())
    assert manifold.embedding.shape == (n_tasks, 2)
    assert np.isfinite(manifold.embedding).all()


@pytest.mark.parametrize("method", METHODS)
def test_two_tasks_do_not_trade_places(method):
    weights, _ = fit(problem_for(np.array([[1.0], [-1.0]])), 10.0, method, 2, 10)
    assert weights[0, 0] > weights[1, 0]


@pytest.mark.parametrize("method", METHODS)
def test_zero_coupling_is_ridge_and_a_zero_target_is_zero(method):
    problem = problem_for(random_points(15))
    np.testing.assert_allclose(fit(problem, 0.0, method, 2, 4)[0], problem.minimizers())
    assert not fit(problem_for(random_points(15), scale=0.0), 1.0, method, 2, 4)[0].any()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_tasks", [3, 5, 60])
@pytest.mark.parametrize("scale", [1e-7, 1e7])
def test_scale_and_order_do_not_matter(method, n_tasks, scale):
    coef = random_points(n_tasks)
    order = np.random.default_rng(0).permutation(n_tasks)
    weights, manifold = fit(problem_for(coef), 0.5, method, 2, 6)
    other, moved = fit(problem_for(coef, scale=scale).take(order), 0.5, method, 2, 6)
    np.testing.assert_allclose(other / scale, weights[order], atol=1e-6)
    np.testing.assert_allclose(
        pdist(moved.embedding) / scale, pdist(manifold.embedding[order]), atol=1e-6
    )


def test_too_many_tasks_are_refused_but_can_be_added_later():
    problem = problem_for(random_points(MAX_TASKS + 1))
    with pytest.raises(ValueError, match="at most 3,000"):
        fit(problem, 1.0, "projection", 2, 5)
    _, manifold = fit(problem.take(slice(30)), 1.0, "projection", 2, 5)
    together = fit_to_manifold(problem, manifold, 1.0, "projection")
    alone = fit_to_manifold(problem.take(slice(-1, None)), manifold, 1.0, "projection")
    np.testing.assert_allclose(together[-1:], alone)


@pytest.mark.parametrize("method", METHODS)
def test_the_estimator_runs_algorithm_one_on_the_columns_as_given(method):
    X, y = make_curve_tasks(n_tasks=20, n_rows=4, n_features=5, return_X_y=True)
    plain = {"fit_intercept": False, "standardize": False, "n_components": 1, "n_neighbors": 4}
    model = ManifoldMTL(method=method, alpha=0.1, coupling=0.5, **plain).fit(X, y)
    rows = X.drop(columns="task").to_numpy().reshape(20, 4, 5)
    problem = Quadratics.from_arrays(rows, y.to_numpy().reshape(20, 4), 0.1)
    np.testing.assert_allclose(model.coef_, algorithm_one(problem, 0.5, method, 1, 4), atol=1e-9)


def test_the_manifold_is_in_the_users_units():
    X, y = make_curve_tasks(n_tasks=20, n_features=3, return_X_y=True)
    model = ManifoldMTL(method="projection", alpha=0.1, coupling=0.5, n_components=1, n_neighbors=4)
    before = model.fit(X, y).manifold_.project(model.coef_)
    after = model.fit(X.assign(x0=1000 * X["x0"]), y).manifold_.project(model.coef_)
    np.testing.assert_allclose(after * [1000, 1, 1], before, atol=1e-8)
    with pytest.raises(ValueError, match="3 columns"):
        model.manifold_.project(np.ones((4, 1)))


def test_the_estimator_refuses_too_many_tasks_before_tuning():
    X, y = make_curve_tasks(n_tasks=MAX_TASKS + 1, n_features=2, return_X_y=True)
    with pytest.raises(ValueError, match="at most 3,000"):
        ManifoldMTL(method="gradient").fit(X, y)
