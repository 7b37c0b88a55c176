"""No estimator's results change by accident."""

import json

import pytest
from numpy.testing import assert_allclose
from recorded_results import CASES, PATH, results

RECORDED = json.loads(PATH.read_text())


@pytest.mark.parametrize("case", CASES)
def test_results_are_as_recorded(case):
    found = results(case)
    assert found.keys() == RECORDED[case].keys()
    for name, values in found.items():
        assert_allclose(values, RECORDED[case][name], rtol=1e-5, atol=1e-7, err_msg=name)
