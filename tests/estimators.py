"""Every regressor, set up for the contract tests, and the small table that they share."""

import numpy as np
import pandas as pd

import mtl_manifold_miqp as mtl

VARIANTS = {
    "single": ("SingleTaskRidge", {}),
    "pooled": ("PooledRidge", {}),
    "mean": ("MeanRegularizedMTL", {}),
    "feature_learning": ("FeatureLearningMTL", {}),
    "hierarchical": ("HierarchicalMTL", {}),
    "manifold": ("ManifoldMTL", {}),
    "algorithm_1": ("ManifoldMTL", {"method": "projection"}),
    "clustered": ("ClusteredMTL", {}),
    "signs": ("SignConstrainedMTL", {}),
    "sparse": ("SparseMTL", {}),
    "structured": ("StructuredMTL", {}),
    "auto": ("AutoMTL", {}),
}


def build(variant, **parameters):
    name, own = VARIANTS[variant]
    return getattr(mtl, name)(**own, **parameters)


def small_table(sizes=(9, 12, 7, 10, 14, 8), seed=0):
    """Ragged tasks with two slopes each. The features are exact in float32 and in int8."""
    rng = np.random.default_rng(seed)
    tasks = np.repeat(np.arange(len(sizes)), sizes)
    price, promo = rng.integers(0, 100, size=(2, len(tasks))).astype(float)
    slopes = [-0.05, 0.03] + 0.015 * rng.normal(size=(len(sizes), 2))
    y = price * slopes[tasks, 0] + promo * slopes[tasks, 1] + rng.normal(size=len(sizes))[tasks]
    X = pd.DataFrame({"task": tasks, "price": price, "promo": promo})
    return X, y + 0.3 * rng.normal(size=len(tasks))
