import pytest


@pytest.fixture
def dace():
    return pytest.importorskip("dace", reason="needs DaCe: make test-long")


@pytest.fixture
def builds(dace, monkeypatch):
    """Counts the times that a function is parsed."""
    from sdfgtool.frontends.numpy_meaning import parsing

    parsed, parse = [], parsing.parse
    monkeypatch.setattr(parsing, "parse", lambda *args: parsed.append(args[0].__name__) or parse(*args))
    return parsed
