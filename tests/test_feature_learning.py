"""The squared-trace-norm solver against its optimality conditions, on awkward problems."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from mtl_manifold_miqp import FeatureLearningMTL, SingleTaskRidge
from mtl_manifold_miqp.core.arrays import apply_each
from mtl_manifold_miqp.core.quadratics import Quadratics
from mtl_manifold_miqp.datasets import make_unrelated_tasks
from mtl_manifold_miqp.fitting.feature_learning import trace_norm_weights

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def awkward_rows(seed):
    rng = np.random.default_rng(seed)
    n_tasks, n_rows, n_features = rng.integers([1, 1, 2], [12, 10, 9])
    X = rng.normal(size=(n_tasks, n_rows, n_features)) * 10 ** rng.uniform(-1, 1, n_features)
    if seed % 3 == 0:
        X[..., 0] = X[..., 1] * (seed % 2)  # a duplicate column, or an empty one
    return X, rng.normal(size=(n_tasks, n_rows)), 10 ** rng.uniform(-4, 2)


@pytest.mark.parametrize("seed", range(40))
def test_the_gradient_is_a_subgradient_of_the_penalty(seed):
    X, y, alpha = awkward_rows(seed)
    W = trace_norm_weights(Quadratics.from_arrays(X, y, alpha), tol=1e-12)
    pull = 2 * apply_each(X.mT, y - apply_each(X, W)) / y.shape[1]
    norm = np.linalg.norm(W, "nuc")
    assert np.linalg.norm(pull, 2) == pytest.approx(2 * alpha * norm, rel=1e-3)
    assert np.vdot(pull, W) == pytest.approx(2 * alpha * norm**2, rel=1e-3)


@pytest.mark.parametrize("scale", [0.0, 1e-7, 1e7])
def test_weights_scale_with_the_target(scale):
    X, y, alpha = awkward_rows(4)
    expected = scale * trace_norm_weights(Quadratics.from_arrays(X, y, alpha))
    scaled = trace_norm_weights(Quadratics.from_arrays(X, scale * y, alpha))
    np.testing.assert_allclose(scaled, expected, atol=1e-8 * scale)


def test_running_out_of_steps_warns():
    with pytest.warns(ConvergenceWarning):
        trace_norm_weights(Quadratics.from_arrays(*awkward_rows(4)), max_iter=5)


def test_one_task_is_ridge():
    X, y = make_unrelated_tasks(n_tasks=1, return_X_y=True)
    ours, ridge = FeatureLearningMTL(alpha=0.3).fit(X, y), SingleTaskRidge(alpha=0.3).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), ridge.predict(X))


def test_adapt_after_a_constant_target():
    X, y = make_unrelated_tasks(n_tasks=4, return_X_y=True)
    known = X["task"] < 3
    model = FeatureLearningMTL().fit(X[known], 0 * y[known]).adapt(X[~known], y[~known])
    assert model.coef_.shape == (4, 10) and not model.coef_.any()


@pytest.mark.parametrize("name", ["school", "parkinsons"])
def test_it_converges_on_rank_deficient_real_data(real_data, name):
    X, y = real_data(name)
    scores = [
        FeatureLearningMTL(alpha=a, fit_intercept=False).fit(X, y).score(X, y)
        for a in (1e-7, 1e-3, 10)
    ]
    assert scores == sorted(scores, reverse=True)
