"""Loaders for the papers' real data, and generators of tasks with known weights."""

from mtl_manifold_miqp.datasets.real import (
    fetch_computer,
    fetch_insurance,
    fetch_parkinsons,
    fetch_school,
)
from mtl_manifold_miqp.datasets.simulated import (
    make_cluster_sign_tasks,
    make_clustered_tasks,
    make_curve_tasks,
    make_similar_tasks,
    make_sparse_tasks,
    make_swiss_roll_tasks,
    make_unrelated_tasks,
)

__all__ = [
    "fetch_computer",
    "fetch_insurance",
    "fetch_parkinsons",
    "fetch_school",
    "make_cluster_sign_tasks",
    "make_clustered_tasks",
    "make_curve_tasks",
    "make_similar_tasks",
    "make_sparse_tasks",
    "make_swiss_roll_tasks",
    "make_unrelated_tasks",
]
