"""scikit-learn's own estimator checks, on a single task."""

import pytest
from estimators import VARIANTS, build
from sklearn.utils.estimator_checks import check_estimator

from mtl_manifold_miqp import BoostedMTL, MultiTaskGLM

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "A weighted row is one observation and its copies are several: they fall into different "
        "folds and count as more evidence, so 'auto' may choose other penalties. With penalties "
        "given, test_inputs.py checks the equivalence."
    ),
}
TOO_MANY_CLUSTERS = {
    "check_methods_sample_order_invariance": (
        "It asks for two clusters of one task, which is refused. test_contract.py checks row order."
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("variant", VARIANTS)
def test_check_estimator(variant):
    model = build(variant, task=None)
    expected = EXPECTED_FAILURES | (TOO_MANY_CLUSTERS if hasattr(model, "n_clusters") else {})
    check_estimator(model, expected_failed_checks=expected)


@pytest.mark.filterwarnings("ignore")
def test_check_boosted():
    model = BoostedMTL(build("hierarchical", task=None))
    check_estimator(model, expected_failed_checks=EXPECTED_FAILURES)


@pytest.mark.filterwarnings("ignore")
def test_check_glm():
    "Student-t is the family that takes every target of these checks."
    model = MultiTaskGLM(build("hierarchical", task=None), family="student_t")
    check_estimator(model, expected_failed_checks=EXPECTED_FAILURES)
