"""Fixtures shared by all tests."""

import os
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

from mtl_manifold_miqp import datasets

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@cache
def _load(name):
    if hasattr(datasets, f"fetch_{name}"):
        return getattr(datasets, f"fetch_{name}")(return_X_y=True)
    table = pd.read_csv(Path(os.environ.get("MTL_DATA_HOME", ".")) / "extra" / f"{name}.csv")
    return table.iloc[:, :-1], table.iloc[:, -1]


@pytest.fixture
def real_data():
    """`real_data("school")` gives `X, y`, or skips the test if that data set cannot be had."""

    def load(name):
        try:
            X, y = _load(name)
        except OSError as error:
            pytest.skip(f"the {name} data is not available: {error}")
        return X.copy(), y.copy()

    return load
