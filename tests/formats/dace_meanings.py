"""For tests of where a DaCe file does not mean what it seems to.

`tests/peers/dace_programs.py` has DaCe compute such values.
"""

import sys

import numpy as np
from formats.dace_files import (
    State,
    array,
    findings_of,
    load,
    scalar,
    sdfg,
)

from sdfgtool.formats import files
from support import run

NAN, SUM, MAX = float("nan"), "lambda a, b: a + b", "lambda a, b: max(a, b)"
LOWEST = -sys.float_info.max
STREAM = array("1", kind="Stream", transient=True)


def forms(document):
    """The program as read, and after the way through a native file and through an export."""
    program = load(document)
    return [program, *(files.read(files.write(program, form), "test") for form in ("native", "dace"))]


def assert_gives(document, expected, backend="interpret", **given):
    arguments = {name: np.array(value, order="K") if np.ndim(value) else value for name, value in given.items()}
    for program in forms(document) if backend == "interpret" else [load(document)]:
        after = run(program, backend, **arguments)
        for name, value in expected.items():
            np.testing.assert_array_equal(after[name], value, name)


def messages(document, severity):
    return " ".join(finding.message for finding in findings_of(document) if finding.severity == severity)


def in_map(text, output, ranges, wcr=None, schedule="Default", **inputs):
    state = State()
    return state.compute(text, output, state.map("i", ranges, schedule=schedule), wcr, **inputs)


def formula(text):
    state = State().compute(text if "out" in text else f"out = {text}", "R[0]", x="x[0]", k="k[0]")
    return sdfg({"R": array("1"), "x": scalar(), "k": scalar("int64")}, state)
