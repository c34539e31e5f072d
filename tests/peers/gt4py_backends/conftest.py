"""These tests run in an environment with GT4Py, with benchmarks/ on the path, as `make test-peers` arranges."""

import importlib.util

import pytest

from sdfgtool.api.program import validate, wrap
from sdfgtool.frontends.gt4py import kernel


@pytest.fixture(autouse=True, scope="session")
def _own_caches(tmp_path_factory):
    from gt4py.cartesian import config as cartesian
    from gt4py.next import config

    cartesian.cache_settings["root_path"] = str(tmp_path_factory.mktemp("gt4py"))
    config.BUILD_JOBS_MODE = config.BuildJobsMode.SERIAL


@pytest.fixture
def interpreted(monkeypatch):
    """The interpreter runs the programs as they are lowered. It is quick to start, and checks each access."""

    def checked(program):
        assert not [each for each in validate(wrap(program)) if each.severity == "error" or "conflict" in each.message]
        return wrap(program).compile("interpret")

    monkeypatch.setattr(kernel.Kernel, "build", lambda self, lowered=None: (lowered or self.usual).program)
    monkeypatch.setattr(kernel, "load_built", checked)


@pytest.fixture
def imported(tmp_path):
    """GT4Py reads definitions from their files."""

    def module_of(source, name):
        (file := tmp_path / f"{name}.py").write_text(source)
        spec = importlib.util.spec_from_file_location(name, file)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module

    return module_of
