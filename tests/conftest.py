import gc

import pytest

from sdfgtool.settings import FILE_VARIABLE, OPTIONS


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests that are marked as long")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: takes too long for `make test`")
    gc.set_threshold(50_000)  # The IR has no cycles. This stays below what `guarded` sets, which is tested.


def pytest_collection_finish():
    gc.freeze()  # The modules and the tests stay to the end.


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("--long"):
        pytest.skip("long: make test-long")


@pytest.fixture(autouse=True, scope="session")
def _isolated_builds(tmp_path_factory):
    """Tests keep out of the user's cache and settings, and use threads even on the smallest inputs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv(FILE_VARIABLE, "")
        for name in ("backend", "repeat"):
            patch.delenv(OPTIONS[name].variable, raising=False)
        patch.setenv("CXXFLAGS", "-DSDFG_PARALLEL_WORK=0")
        patch.setenv("OMP_WAIT_POLICY", "passive")
        yield
