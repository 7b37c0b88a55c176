"""Fixtures shared by all tests."""

import signal

import pytest
import real_tables
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def real_data():
    """`real_data("school")` gives `X, y`, or skips the test if that data set cannot be had."""

    def load(name):
        try:
            X, y = real_tables.load(name)
        except OSError as error:
            pytest.skip(f"the {name} data is not available: {error}")
        return X.copy(), y.copy()

    return load
