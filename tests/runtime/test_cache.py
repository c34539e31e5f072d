"""The cache never serves a stale or half-written library."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sdfgtool import load_built
from sdfgtool.backends.interface import compiling_backend
from sdfgtool.errors import RunFailed
from sdfgtool.runtime.cache import cache_folder, evict
from sdfgtool.runtime.compiler import compile_library
from sdfgtool.runtime.executable import executable_for
from support import parse, sdfgtool


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def storing(value):
    return f"def main(A: float64[1]): A[0] = {value}"


def library(value, arch=None):
    cpu = compiling_backend("cpu")
    code = cpu.generate(parse(storing(value)))
    return compile_library(code, cpu.toolchain(code, arch))


def test_the_key_covers_the_source_and_the_flags(monkeypatch):
    first = library(1)
    written_at = first.stat().st_mtime_ns
    assert library(1) == first
    assert first.stat().st_mtime_ns == written_at
    assert library(2) != first
    monkeypatch.setenv("CXXFLAGS", "-O1")
    assert library(1) != first


@pytest.mark.long
def test_concurrent_builds_of_two_programs_with_one_name(tmp_path):
    def build(number):
        return sdfgtool("build", "-o", tmp_path / str(number), stdin=storing(number % 2)).returncode

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(build, range(16))) == [0] * 16
    for number in range(16):
        result = np.full(1, np.nan)
        load_built(tmp_path / str(number))(result)
        assert result[0] == number % 2
    assert len(list(cache_folder().iterdir())) == 3  # With the gate.


def test_an_interrupted_build_leaves_nothing(tmp_path, monkeypatch):
    real = next(filter(None, map(shutil.which, ("c++", "g++", "clang++"))))
    wrapper, fault = tmp_path / "cxx", tmp_path / "fault"
    wrapper.write_text(f"""#!/bin/sh
        for word; do
            if [ "$last" = -o ] && [ -e "{fault}" ]; then echo half > "$word"; exit 1; fi
            last=$word
        done
        exec "{real}" "$@"
    """)
    wrapper.chmod(0o755)
    monkeypatch.setenv("CXX", str(wrapper))
    fault.touch()
    with pytest.raises(RunFailed, match="could not compile"):
        library(1)
    assert not list(cache_folder().iterdir())
    fault.unlink()
    assert library(1).read_bytes().startswith(b"\x7fELF")


def used_ago(path, seconds, mebibytes=None):
    if mebibytes is not None:
        path.write_bytes(bytes(mebibytes << 20))
    os.utime(path, (time.time() - seconds,) * 2)
    return path


def test_the_least_recently_used_go_beyond_the_bound(monkeypatch):
    monkeypatch.setenv("SDFGTOOL_CACHE_MIB", "3")
    reused = used_ago(library(1), 9000)
    old, older, oldest = (used_ago(cache_folder() / f"{age:032}.so", age, 1) for age in (1000, 2000, 3000))
    oldest = oldest.rename(oldest.with_suffix(".o"))
    (abandoned := cache_folder() / "building-1").mkdir()
    (under_way := cache_folder() / "building-2").mkdir()
    used_ago(abandoned, 200_000)
    other = used_ago(cache_folder() / "machine.json", 200_000, 0)
    library(1)
    assert {library(2), reused, old, older, under_way, other} == set(cache_folder().iterdir())
    assert not oldest.exists()
    assert not abandoned.exists()


def test_eviction_spares_what_is_being_loaded_and_a_waiting_function_is_built_again(monkeypatch):
    monkeypatch.setenv("SDFGTOOL_CACHE_MIB", "1")
    function, waiting = executable_for(parse(storing(1)), "cpu"), used_ago(library(1), 9000)
    just_used = [used_ago(cache_folder() / f"{age:032}.so", age, 1) for age in (1, 2)]
    evict(cache_folder())
    assert set(cache_folder().iterdir()) == set(just_used)
    function(result := np.zeros(1))
    assert (result[0], waiting.exists()) == (1, True)
