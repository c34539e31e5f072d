"""Helpers for all tests: programs in the text form, and running them."""

import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import numpy as np

from sdfgtool.formats import files
from sdfgtool.inputs.generator import seeded_arguments
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.executable import launcher_for

EXAMPLES = Path(__file__).parents[1] / "examples"


def parse(text):
    return files.read(textwrap.dedent(text).encode(), "test")


def shown(program):
    """The body in the text form, without ids."""
    text = files.write(program, "text").decode()
    return textwrap.dedent("".join(line.split("  # @")[0] + "\n" for line in text.split("):\n", 1)[1].splitlines()))


def run(program, backend="interpret", **given):
    """All arguments after a call on copies of the given ones. Reading an undefined value fails the test."""
    copies = {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in given.items()}
    arguments = Signature(program).bind(copies, rearrange=True)
    with warnings.catch_warnings(action="error"):
        launcher_for(program, backend)(arguments)()
    return arguments


def sample(program, **sizes):
    return seeded_arguments(Signature(program), sizes, {})


def assert_same(found, expected):
    for name, value in expected.items():
        if isinstance(value, np.ndarray) and value.dtype.kind in "fc":
            tolerance = 1e-4 if value.real.itemsize <= 4 else 1e-10
            np.testing.assert_allclose(found[name], value, tolerance, tolerance, err_msg=name)
        elif isinstance(value, np.ndarray):
            np.testing.assert_array_equal(found[name], value, err_msg=name)


def sdfgtool(*words, stdin=b"", cwd=None, **variables):
    """Runs the command line as a user does. No input may give a traceback."""
    command = [sys.executable, "-m", "sdfgtool", *map(str, words)]
    stdin = stdin.encode() if isinstance(stdin, str) else stdin
    variables = {"OPENBLAS_THREAD_TIMEOUT": "20", **os.environ, **variables}  # NumPy's idle threads would spin.
    done = subprocess.run(command, input=stdin, capture_output=True, cwd=cwd, env=variables)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done
