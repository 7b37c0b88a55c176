__version__: str

from . import datasets, plot
from .auto import AutoMTL
from .classification import MultiTaskClassifier
from .clustered import ClusteredMTL
from .comparison import compare
from .feature_learning import FeatureLearningMTL
from .hierarchical import HierarchicalMTL
from .manifold_mtl import ManifoldMTL
from .mean_regularized import MeanRegularizedMTL
from .model_selection import WithinTaskKFold
from .ridge import PooledRidge, SingleTaskRidge
from .sign_constrained import SignConstrainedMTL
from .solvers.certificate import Certificate
from .sparse import SparseMTL
from .structured import StructuredMTL
from .summary import Summary

__all__ = [
    "AutoMTL",
    "HierarchicalMTL",
    "ManifoldMTL",
    "ClusteredMTL",
    "SignConstrainedMTL",
    "SparseMTL",
    "StructuredMTL",
    "MultiTaskClassifier",
    "SingleTaskRidge",
    "PooledRidge",
    "MeanRegularizedMTL",
    "FeatureLearningMTL",
    "WithinTaskKFold",
    "compare",
    "Certificate",
    "Summary",
    "datasets",
    "plot",
]
