"""benchmarks/gpu_check.py, as far as the emulator can take it."""

import json
import shutil
import subprocess
import sys

import pytest

from support import EXAMPLES


@pytest.mark.long
def test_it_gives_a_verdict_and_goes_on_where_it_stopped(tmp_path):
    def check(*more):
        places = ["--json", tmp_path / "figures.json", "--folder", tmp_path / "builds", "--shared", tmp_path]
        command = [sys.executable, EXAMPLES.parent / "benchmarks/gpu_check.py", "--emulate", "--only", "^_", *places]
        return subprocess.run([*command, *more, tmp_path / "_good", tmp_path / "_bad"], capture_output=True, text=True)

    for name in ("_good", "_bad"):
        shutil.copytree(EXAMPLES / "hdiff", tmp_path / name)
    with (tmp_path / "_bad/kernel.py").open("a") as source:
        source.write("\n\ndef kernel(**arguments):\n    pass\n")
    assert (done := check("--seconds", "0")).returncode == 4 and "2 not run" in done.stdout
    assert (done := check()).returncode == 1 and "verdict: 1 wrong (_bad), 1 right" in done.stdout
    assert "wrong result in" in json.loads((tmp_path / "figures.json").read_text())["results"]["_bad"]["problem"]
    shutil.rmtree(tmp_path / "builds")
    assert (done := check("--seconds", "0")).returncode == 1 and "verdict: 1 wrong (_bad), 1 right" in done.stdout
    assert "verdict: 0 wrong, 1 right, 0 skipped, 1 not run" in check("--seconds", "0", "--again").stdout
