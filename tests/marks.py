"""Which cases of a test run where."""

import pytest


def mostly_long(cases, quick=1):
    """Parameters of which `make test` runs the first few, and `make test-long` the others."""
    spread = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [pytest.param(*case, marks=[pytest.mark.long] * (at >= quick)) for at, case in enumerate(spread)]
