"""The discrete models on copies, constant targets and nearly collinear features."""

from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp.core.quadratics import Quadratics
from mtl_manifold_miqp.solvers.clusters.local import local_clustering

PLAIN = {"alpha": 0, "fit_intercept": False, "standardize": False}


def long_table(features):
    """From an array of shape (tasks, rows, features)."""
    n_tasks, n_rows, n_features = features.shape
    table = pd.DataFrame(features.reshape(-1, n_features)).add_prefix("x")
    return table.assign(task=np.repeat(np.arange(n_tasks), n_rows))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("make", [mtl.ClusteredMTL, mtl.SignConstrainedMTL, mtl.SparseMTL])
def test_a_target_that_is_constant_within_tasks_is_fitted(make, seed):
    rng = np.random.default_rng(seed)
    X = long_table(rng.normal(size=(10, 8, 3)))
    y = rng.integers(0, 5, 10)[X["task"]].astype(float)
    model = make().fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-6)
    assert model.certificate_.status == "optimal"


def test_wide_tasks_fill_nearly_as_many_clusters():
    rng = np.random.default_rng(0)
    problem = Quadratics.from_arrays(rng.normal(size=(24, 5, 200)), rng.normal(size=(24, 5)), 0.01)
    found = local_clustering(problem, 20, 1.0, n_starts=1)
    assert len(np.unique(found.labels)) == 20
    assert found.objective < local_clustering(problem, 1, 1.0).objective


@pytest.mark.parametrize("solver", ["exact", "am"])
@pytest.mark.parametrize("coupling", [0, 1e-3, 1.0, 1e4])
@pytest.mark.parametrize(("n_kinds", "n_clusters"), [(1, 3), (2, 3), (2, 8), (4, 3), (4, 6)])
def test_identical_tasks_share_a_cluster(n_kinds, n_clusters, coupling, solver):
    rng, kinds = np.random.default_rng(n_kinds), np.arange(8) % n_kinds
    X = long_table(rng.normal(size=(n_kinds, 6, 2))[kinds])
    y, order = rng.normal(size=(n_kinds, 6))[kinds].ravel(), rng.permutation(len(X))
    given = {"alpha": 0.01, "intercept_alpha": 0.1, "coupling": coupling, "solver": solver}
    model = mtl.ClusteredMTL(n_clusters=n_clusters, **given).fit(X.iloc[order], y[order])
    assert_array_equal(model.labels_, model.labels_[kinds])
    assert_array_equal(np.unique(model.labels_), np.arange(model.n_clusters_))
    assert len(np.unique(model.centers_.round(6), axis=0)) == model.n_clusters_
    assert np.isfinite(model.centers_).all()
    if solver == "exact":
        assert model.n_clusters_ == min(n_kinds, n_clusters)
        assert model.certificate_.status == "optimal"


exact = np.vectorize(Fraction, otypes=[object])


def least_squares(features, target):
    """The weights and the mean squared error, in rational arithmetic."""
    rows = exact(np.c_[features, target])
    table = rows.T @ rows
    for j in range(len(table) - 1):
        pivot_row = table[j] / table[j, j]
        table = table - np.outer(table[:, j], pivot_row)
        table[j] = pivot_row
    return table[:-1, -1], table[-1, -1] / len(target)


def enumerated_optima(features, targets):
    """The least objective with shared signs, and with two of the three features."""
    supports = [support for size in range(4) for support in combinations(range(3), size)]
    fits = [
        {support: least_squares(x[:, support], y) for support in supports}
        for x, y in zip(features, targets, strict=True)
    ]

    def least_under(signs, own):
        return min(
            error
            for support, (weights, error) in own.items()
            if all(signs[j] * weight >= 0 for j, weight in zip(support, weights, strict=True))
        )

    signed = (sum(least_under(signs, own) for own in fits) for signs in product([1, -1], repeat=3))
    sparse = (sum(own[pair][1] for own in fits) for pair in combinations(range(3), 2))
    return min(signed), min(sparse)


@pytest.mark.parametrize("noise", [1.0, 1e-2, 1e-5])
@pytest.mark.parametrize("apart", [1.0, 1e-2, 1e-4, 1e-5, 2e-6])
def test_a_certificate_claims_only_what_rounding_allows(apart, noise):
    """Two features differ by `apart` times a random column, and there is no penalty."""
    for seed in range(4):
        rng = np.random.default_rng(seed)
        features = rng.normal(size=(3, 6, 3))
        features[..., 2] = features[..., 0] + apart * features[..., 2]
        targets = features @ [1.0, -1.0, 0.0] + noise * rng.normal(size=(3, 6))
        models = mtl.SignConstrainedMTL(**PLAIN), mtl.SparseMTL(max_features=2, **PLAIN)
        for model, optimum in zip(models, enumerated_optima(features, targets), strict=True):
            certificate = model.fit(long_table(features), targets.ravel()).certificate_
            fitted = (exact(features) * exact(model.coef_)[:, None]).sum(axis=2)
            objective = ((fitted - exact(targets)) ** 2).sum() / 6
            assert certificate.lower_bound <= optimum * (1 + 1e-9)
            assert objective * (1 - certificate.gap) <= optimum * (1 + 1e-9)
            assert certificate.status == "optimal" or min(apart, noise) < 1e-2


@pytest.mark.parametrize("make", [mtl.ClusteredMTL, mtl.SignConstrainedMTL, mtl.SparseMTL])
@pytest.mark.parametrize("parameters", [{}, PLAIN])
def test_a_perfect_fit_is_optimal(make, parameters):
    features = np.random.default_rng(0).normal(size=(6, 10, 3))
    model = make(**parameters).fit(long_table(features), (features @ [1.0, -2.0, 0.5]).ravel())
    assert model.certificate_.status == "optimal"
