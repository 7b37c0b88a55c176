__version__: str

from . import datasets, plot
from .estimators.boosted import BoostedMTL
from .estimators.choice import MultiTaskChoice
from .estimators.classifier import MultiTaskClassifier
from .estimators.discrete import ClusteredMTL, SignConstrainedMTL, SparseMTL
from .estimators.glm import MultiTaskGLM
from .estimators.manifold import ManifoldMTL
from .estimators.penalized import (
    FeatureLearningMTL,
    MeanRegularizedMTL,
    PooledRidge,
    SingleTaskRidge,
)
from .estimators.posterior import AutoMTL, HierarchicalMTL
from .estimators.structured import StructuredMTL
from .reports.comparison import compare
from .reports.splitters import WithinTaskKFold
from .reports.summary import Summary
from .reports.time_split import WithinTaskTimeSplit
from .solvers.certificate import Certificate
from .storage.files import load

__all__ = [
    "AutoMTL",
    "BoostedMTL",
    "HierarchicalMTL",
    "ManifoldMTL",
    "ClusteredMTL",
    "SignConstrainedMTL",
    "SparseMTL",
    "StructuredMTL",
    "MultiTaskClassifier",
    "MultiTaskGLM",
    "MultiTaskChoice",
    "SingleTaskRidge",
    "PooledRidge",
    "MeanRegularizedMTL",
    "FeatureLearningMTL",
    "WithinTaskKFold",
    "WithinTaskTimeSplit",
    "compare",
    "load",
    "Certificate",
    "Summary",
    "datasets",
    "plot",
]
