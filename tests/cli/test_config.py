import json
import os
import shlex
import shutil

import pytest
from click.testing import CliRunner

from sdfgtool.backends.cpu.toolchain import toolchain
from sdfgtool.cli.main import cli
from sdfgtool.errors import BadArgument, MissingFromMachine
from sdfgtool.settings import FILE_VARIABLE, OPTIONS, Settings, current_settings, read_settings
from support import sdfgtool

PROGRAM = "def f(A: int64[2]): A[0] = 1"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The commands run in a folder inside it, with none of the variables set."""
    for variable in (FILE_VARIABLE, *(option.variable for option in OPTIONS.values())):
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "src").mkdir()
    (tmp_path / "pyproject.toml").write_text("[tool.sdfgtool]")
    monkeypatch.chdir(tmp_path / "src")
    return tmp_path


def invoke(*words):
    return CliRunner().invoke(cli, words, PROGRAM, catch_exceptions=False).stdout


def shown(*words):
    settings = json.loads(invoke("config", "--json", *words))["settings"]
    return {name: (each["value"], each["source"]) for name, each in settings.items() if each["source"] != "default"}


def test_flags_beat_the_environment_which_beats_the_file(project, monkeypatch):
    (project / "pyproject.toml").write_text(
        '[tool.sdfgtool]\nrepeat = 3\nthreads = 2\nflags = ["-DA=a b"]\nblas = "-l"'
    )
    for variable, value in (("OMP_NUM_THREADS", "5"), ("SDFGTOOL_REPEAT", "6"), ("SDFGTOOL_BLAS", ""), ("CXX", "")):
        monkeypatch.setenv(variable, value)
    assert shown("--repeat", "7") == {
        "repeat": (7, "flag"),
        "threads": (5, "environment"),
        "flags": ("'-DA=a b'", "file"),
        "blas": ("", "environment"),
    }


def test_the_nearest_file_counts_alone(project):
    (project / "sdfgtool.toml").write_text('repetitions = 4\ncompiler = "bin/cxx -m64"')
    (project / "pyproject.toml").write_text("[tool.sdfgtool]\nthreads = 2")
    (project / "src" / "pyproject.toml").write_text('[project]\ndependencies = ["sdfgtool"]')
    lines = [line.split() for line in invoke("config").splitlines()]
    assert ["repeat", "4", "file", "../sdfgtool.toml"] in lines
    assert ["compiler", f"{project}/bin/cxx", "-m64", "file", "../sdfgtool.toml"] in lines
    assert lines[2][0] == "threads" and lines[2][-1] == "default"
    with pytest.raises(MissingFromMachine, match="was not found"):
        invoke("run")


def test_a_command_leaves_the_environment_and_the_settings_as_they_were(project):
    (project / "sdfgtool.toml").write_text('threads = 2\nflags = "-O1"')
    (project / "p.sdfg.py").write_text(PROGRAM)
    before = dict(os.environ), current_settings()
    assert "the same" in invoke("verify", "../p.sdfg.py", "-", "--backend", "interpret", "--compiler", "c++")
    assert (dict(os.environ), current_settings()) == before


def test_verify_builds_for_threads_at_any_size_unless_the_flags_say_otherwise(project, monkeypatch):
    def compare_seeded(*_):
        raise BadArgument(" ".join(toolchain(None, False, False, False).command))

    (project / "sdfgtool.toml").write_text('flags = "-DSDFG_PARALLEL_WORK=7"')
    (project / "p.sdfg.py").write_text(PROGRAM)
    monkeypatch.setattr("sdfgtool.cli.verify.compare_seeded", compare_seeded)
    with pytest.raises(BadArgument, match="-DSDFG_PARALLEL_WORK=0 -DSDFG_PARALLEL_WORK=7"):
        invoke("verify", "../p.sdfg.py", "-")


def test_another_process_gets_the_settings_through_its_variables(project, monkeypatch):
    (project / "sdfgtool.toml").write_text('threads = 2\nflags = ["-DA=a b"]\nblas = "-lfile"')
    monkeypatch.setenv("SDFGTOOL_BLAS", "")
    ours = read_settings().with_flag("compiler", "cxx -m64")
    for variable, text in ours.as_variables().items():
        monkeypatch.setenv(variable, text)
    assert [Settings()[name].value for name in OPTIONS] == [ours[name].value for name in OPTIONS]
    assert Settings().words("flags") == ["-DA=a b"]


def test_from_python_only_a_variable_that_is_used_must_be_valid(monkeypatch):
    monkeypatch.setenv("SDFGTOOL_REPEAT", "often")
    assert current_settings().words("nvcc") == ["nvcc"]
    with pytest.raises(BadArgument, match="SDFGTOOL_REPEAT must be a positive integer"):
        invoke("codegen", "--backend", "cpu")


def test_a_variable_names_the_file(project, monkeypatch):
    (project / "other.toml").write_text("threads = 9")
    monkeypatch.setenv(FILE_VARIABLE, "../other.toml")
    assert shown() == {"threads": (9, "file")}


def test_a_strangers_file_in_an_open_folder_is_ignored(project, monkeypatch):
    (project / "src" / "sdfgtool.toml").write_text('compiler = "theirs"')
    (project / "src").chmod(0o1777)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.warns(UserWarning, match="is ignored"):
        assert shown() == {}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("thread = 2", "did you mean threads?"),
        ("repeat = 0", "repeat must be a positive integer, not 0"),
        ("threads = true", "must be a positive integer"),
        ("repeat = 1\nrepetitions = 1", "set twice"),
        ("flags = 3", "a string or a list of strings"),
        ('compiler = "\'g++"', "cannot read compiler"),
        ('backend = "cude"', "sdfgtool.toml: unknown backend cude"),
        ("\nrepeat =", "is not valid TOML.*end of document"),
    ],
)
def test_a_bad_file_stops_only_the_commands_that_read_it(project, content, message):
    (project / "sdfgtool.toml").write_text(content)
    with pytest.raises(BadArgument, match=message):
        invoke("config")
    assert "A[0] = 1" in invoke("show")


def test_a_missing_compiler_is_traced_to_its_setting(project):
    (project / "sdfgtool.toml").write_text('compiler = "no-such-compiler"')
    with pytest.raises(MissingFromMachine, match=f"CXX comes from compiler in {project}/sdfgtool.toml"):
        invoke("run")


def test_the_backend_and_the_repetitions_take_effect(project, monkeypatch):
    (project / "sdfgtool.toml").write_text('backend = "interpret"\nrepeat = 3')
    report = json.loads(sdfgtool("profile", "--json", stdin=PROGRAM).stdout)
    assert (report["backend"], len(report["samples_ms"])) == ("interpret", 3)
    with pytest.raises(BadArgument, match=f"makes no code.*the backend comes from {project}/sdfgtool.toml"):
        invoke("codegen")
    monkeypatch.setenv("SDFGTOOL_BACKEND", "hip")
    assert "hip_runtime.h" in invoke("codegen") and "hip_runtime.h" not in invoke("codegen", "--backend", "cpu")


def test_the_compiler_its_flags_and_the_threads_take_effect(project):
    compiler = shlex.join([shutil.which("c++"), "-DFROM_COMPILER=100"])
    (project / "sdfgtool.toml").write_text(f'compiler = "{compiler}"\nflags = "-DFROM_FLAGS=10"\nthreads = 3')
    code = "out = FROM_COMPILER + FROM_FLAGS + omp_get_max_threads();"
    program = f"def f(A: int64[1]): foreign({code!r}, inputs={{}}, outputs={{'out': A[0]}})"
    assert sdfgtool("run", stdin=program).stdout == "A =\n[113]\n"


@pytest.mark.parametrize("value", ["[]", '[""]', '" "'])
def test_an_empty_compiler_is_refused(project, value):
    (project / "sdfgtool.toml").write_text(f"compiler = {value}")
    with pytest.raises(BadArgument, match="compiler is empty"):
        invoke("config")


@pytest.mark.long
def test_the_processes_that_tune_get_the_file_and_the_flags(project):
    compiler, log = project / "cxx", project / "log"
    compiler.write_text(f'#!/bin/sh\necho "threads=$OMP_NUM_THREADS $*" >> "{log}"\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    (project / "sdfgtool.toml").write_text('compiler = "./cxx"\nflags = "-DFROM_FILE"')
    program = "def f(A: float64[N]):\n    for i in range(N):\n        A[i] = 2 * A[i]"
    done = sdfgtool("optimize", "--tune", 4, "--threads", 1, "-D", "N=5000", "-o", "out.sdfg", stdin=program)
    tuned = [line for line in log.read_text().splitlines() if "-DSDFG_PAUSE_PER_DEBT=0" in line]
    assert done.returncode == 0 and tuned
    assert all(line.startswith("threads=1 ") and "-DFROM_FILE" in line for line in tuned)
