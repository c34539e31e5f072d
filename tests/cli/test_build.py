import json
from pathlib import Path

import pytest

from support import sdfgtool

PROGRAM = "def scale(A: float64[N], x: float64): A[:] = x * A"


def test_a_built_folder_runs_after_a_move_without_a_compiler(tmp_path):
    report = json.loads(sdfgtool("build", "-o", tmp_path / "a" / "b", "--json", stdin=PROGRAM).stdout)
    files = [str(Path(file).relative_to(tmp_path / "a" / "b")) for file in report["files"]]
    for_others = ["scale.h", "scale.cpp", "scale.f90", "scaleConfig.cmake", "scale.pc"]
    assert files == ["libscale.so", *for_others, "support/python-gate-1.so", "program.sdfg", "build.json"]
    moved = Path(report["library"]).parent.rename(tmp_path / "moved")
    assert sorted(str(path.relative_to(moved)) for path in moved.rglob("*.*")) == sorted(files)
    assert sdfgtool("run", moved, "-D", "N=2", "-D", "x=0", CXX="missing").stdout == "A =\n[-0.  0.]\n"

    manifest = moved / "build.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"cpu_features": ["future"]}))
    done = sdfgtool("profile", moved, "-D", "N=2")
    assert done.returncode == 3
    assert "built for a CPU with future" in done.stderr


@pytest.mark.parametrize(
    ("options", "variables", "status", "message"),
    [
        ([], {"CXX": "missing"}, 3, "CXX names missing, which was not found"),
        ([], {"CXX": "", "PATH": ""}, 3, "no C++ compiler was found"),
        ([], {"CXX": "true"}, 3, "true is not a C++ compiler"),
        ([], {"CXXFLAGS": "-lmissing"}, 3, "lacks a library"),
        ([], {"XDG_CACHE_HOME": "/dev/null"}, 3, "cannot write to the build cache"),
        (["--arch", "abacus"], {}, 2, "does not know the CPU abacus"),
        (["--arch", "native,../up"], {}, 2, "cannot read the CPU targets"),
        (["--backend", "cpy"], {}, 2, "did you mean cpu?"),
    ],
)
def test_a_failed_build_gives_its_cause_and_writes_nothing(tmp_path, options, variables, status, message):
    done = sdfgtool("build", "-o", tmp_path / "out", *options, stdin=PROGRAM, **variables)
    assert done.returncode == status
    assert message in done.stderr
    assert not (tmp_path / "out").exists()
