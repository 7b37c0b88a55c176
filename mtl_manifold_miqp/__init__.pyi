__version__: str

from . import datasets, plot
from .fitting.stacking import AutoMTL
from .estimators.classifier import MultiTaskClassifier
from .fitting.clustered import ClusteredMTL
from .reports.comparison import compare
from .fitting.feature_learning import FeatureLearningMTL
from .fitting.hierarchical import HierarchicalMTL
from .fitting.manifold import ManifoldMTL
from .fitting.mean_regularized import MeanRegularizedMTL
from .reports.splitters import WithinTaskKFold
from .fitting.ridge import PooledRidge, SingleTaskRidge
from .fitting.sign_constrained import SignConstrainedMTL
from .solvers.certificate import Certificate
from .fitting.sparse import SparseMTL
from .fitting.structured import StructuredMTL
from .reports.summary import Summary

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
