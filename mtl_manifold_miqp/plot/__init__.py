"""Pictures of fitted models. Each function takes `ax=None` and returns the axes."""

from mtl_manifold_miqp.plot.effects import shared_effect
from mtl_manifold_miqp.plot.rows import fitted_lines, residuals
from mtl_manifold_miqp.plot.scores import comparison, search, task_errors, tuning
from mtl_manifold_miqp.plot.surface import manifold
from mtl_manifold_miqp.plot.weights import coefficients, intervals, shrinkage

__all__ = [
    "coefficients",
    "comparison",
    "fitted_lines",
    "intervals",
    "manifold",
    "residuals",
    "search",
    "shared_effect",
    "shrinkage",
    "task_errors",
    "tuning",
]
