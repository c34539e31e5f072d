import pytest


@pytest.fixture
def dace():
    return pytest.importorskip("dace", reason="needs DaCe: make test-long")
