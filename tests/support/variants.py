"""Marks the variants of a test that only `make test-all` runs."""

import pytest


def slow(*values):
    """A case for `parametrize`, whose behaviour the test's other cases cover in `make test`."""
    return pytest.param(*values, marks=pytest.mark.slow)
