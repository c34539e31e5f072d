"""Each example, in every format, gives what its kernel.py gives."""

import runpy

import numpy as np
import pytest

from marks import mostly_long
from sdfgtool.formats import files
from support import EXAMPLES, assert_same, run

USUAL = sorted(EXAMPLES.glob("*/dace2.sdfg"))
OTHERS = sorted({*EXAMPLES.glob("*/*.sdfg"), *EXAMPLES.glob("*/docc.json")} - set(USUAL))


def inputs_and_results(folder):
    spec = runpy.run_path(str(folder / "kernel.py"))
    sizes = spec["SIZES"]["small"]
    made = spec["make_inputs"](np.random.default_rng(0), **sizes)
    inputs = {name: np.array(made[name], kind.partition("[")[0], order="C")[()] for name, kind in spec["ARGS"].items()}
    results = {name: value.copy() for name, value in inputs.items()}
    spec["kernel"](**results)
    # docc numbers the distinct extents in their order of appearance.
    extents = dict.fromkeys(extent for value in inputs.values() for extent in value.shape)
    return inputs | sizes | {f"_s{at}": extent for at, extent in enumerate(extents)}, results


@pytest.mark.parametrize(
    "path", mostly_long(USUAL + OTHERS, len(USUAL)), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_compiled(path):
    inputs, results = inputs_and_results(path.parent)
    assert_same(run(files.load(path), "cpu", **inputs), results)


@pytest.mark.parametrize("file", ["atax/docc.json", "cholesky/dace1.sdfg", "histogram/dace2.sdfg", "mlp/dace2.sdfg"])
def test_interpreted(file):
    inputs, results = inputs_and_results((EXAMPLES / file).parent)
    assert_same(run(files.load(EXAMPLES / file), **inputs), results)
