"""AutoMTL: the stacking weights, the verdict, and accuracy where the structure is known."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.metrics import root_mean_squared_error

from mtl_manifold_miqp import AutoMTL, HierarchicalMTL, SingleTaskRidge, datasets
from mtl_manifold_miqp.fitting.stacking import stacking_weights


def held_out_error(model, X, y, n_rows):
    training = X.groupby("task").cumcount() < n_rows
    model.fit(X[training], y[training])
    return root_mean_squared_error(y[~training], model.predict(X[~training]))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("pull", [0.0, 50.0])
def test_stacking_weights_match_a_general_optimiser(seed, pull):
    rng = np.random.default_rng(seed)
    residuals = rng.normal(size=(200, 1)) + rng.normal(size=(200, 3)) @ rng.normal(size=(3, 5))
    products, default = residuals.T @ residuals, rng.dirichlet(np.ones(5))

    def loss(a):
        return a @ products @ a / np.diag(products).min() + pull / 200 * np.sum((a - default) ** 2)

    simplex = {"bounds": [(0, 1)] * 5, "constraints": {"type": "eq", "fun": lambda a: a.sum() - 1}}
    weights = stacking_weights(products, 200, default, pull)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert loss(weights) <= minimize(loss, default, tol=1e-12, **simplex).fun + 1e-9


def test_identical_tasks_are_called_pooled_and_the_summary_says_so():
    X, y = datasets.make_similar_tasks(n_tasks=12, n_rows=10, spread=0.0, return_X_y=True)
    model = AutoMTL().fit(X, y)
    assert model.structure_ == "pooled"
    assert "no clear sign that the slopes differ" in str(model.summary())
    assert model.leaderboard_["rmse"].is_monotonic_increasing
    assert model.leaderboard_["supported"].sum() == 1
    assert model.weights_.sum() == pytest.approx(1)


def test_the_leaderboard_does_not_see_the_rows_that_it_scores():
    X, y = datasets.make_unrelated_tasks(n_tasks=14, n_features=12, n_rows=5, return_X_y=True)
    noise = np.random.default_rng(0).normal(size=len(y))
    assert AutoMTL().fit(X, noise).leaderboard_["rmse"].min() > 0.97 * noise.std()


def test_unrelated_tasks_cost_nothing():
    X, y = datasets.make_unrelated_tasks(n_rows=50, random_state=11, return_X_y=True)
    assert held_out_error(AutoMTL(), X, y, 20) < 1.01 * held_out_error(SingleTaskRidge(), X, y, 20)


def test_clusters_are_found_and_beat_the_full_mixed_model():
    X, y = datasets.make_clustered_tasks(n_rows=25, random_state=11, return_X_y=True)
    model, mixed = AutoMTL(verbose=False), HierarchicalMTL(covariance="full")
    assert held_out_error(model, X, y, 5) < 0.65 * held_out_error(mixed, X, y, 5)
    assert model.structure_ == "clusters"


def test_the_blend_beats_separate_ridge_on_real_data(real_data):
    X, y = real_data("cheese")
    order = np.random.default_rng(11).permutation(len(X))
    table = X.iloc[order], y.iloc[order], 10
    assert held_out_error(AutoMTL(), *table) < 0.97 * held_out_error(SingleTaskRidge(), *table)
