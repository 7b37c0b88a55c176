"""The examples in CONTRIBUTING.md work."""

import re
from pathlib import Path

import numpy as np
import pytest
from estimators import small_table
from numpy.testing import assert_allclose
from sklearn.linear_model import GammaRegressor

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp.fitting.families import FAMILIES, Family

X, y = small_table()


@pytest.fixture(scope="module")
def examples():
    guide = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text(encoding="utf-8")
    names = {"Family": Family, "__name__": __name__}
    for code in re.findall(r"```python\n(.*?)```", guide, flags=re.DOTALL):
        exec(code, names)
    return names


def test_the_new_method_pulls_toward_the_median_and_tunes_itself(examples):
    penalties = {"alpha": 0.01, "intercept_alpha": 0.0}
    separate = mtl.SingleTaskRidge(**penalties).fit(X, y).coef_
    pulled = examples["MedianMTL"](coupling=1e8, **penalties).fit(X, y).coef_
    assert_allclose(pulled, np.broadcast_to(np.median(separate, axis=0), pulled.shape), rtol=1e-4)
    assert examples["MedianMTL"]().fit(X, y).score(X, y) > 0.9


def test_the_new_loss_fits_the_means_of_a_gamma_regression(examples, monkeypatch):
    monkeypatch.setitem(FAMILIES, "exponential", examples["Exponential"])
    table, waits = X.assign(task=0), np.exp(y / 4)
    model = mtl.MultiTaskGLM(mtl.SingleTaskRidge(alpha=0, intercept_alpha=0), family="exponential")
    peer = GammaRegressor(alpha=0, solver="newton-cholesky", tol=1e-10)
    peer.fit(X[["price", "promo"]], waits)
    assert_allclose(model.fit(table, waits).coef_[0], peer.coef_, rtol=1e-3)
