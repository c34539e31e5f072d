"""Times GT4Py's graphs as `optimize` leaves them with no hint, beside copies whose unit strides are literals.

Each case is a folder with `dace2.sdfg` and `inputs.npz`. Its domain grows to 128 by 128 by 80, and its arrays keep the
order of their strides. "As read" is not optimized. With --build-only, libraries are cached and nothing is timed.
"""

import argparse
import re
import statistics
from dataclasses import replace
from pathlib import Path

import numpy as np

from sdfgtool.errors import SdfgError
from sdfgtool.formats import files
from sdfgtool.ir.algebra import evaluate, simplify
from sdfgtool.ir.expr import ONE, substitute
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import target_for
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.executable import launcher_for
from sdfgtool.runtime.timing import time_calls

DOMAIN = {"I": 128, "J": 128, "K": 80}
ROUNDS, CALLS = 7, 7


def grown(program, small):
    """The scalar arguments for the full domain."""
    scalars = {name: small[name].item() for name in Signature(program).scalars}
    for axis, length in DOMAIN.items():
        ends = [name for name in scalars if re.fullmatch(rf"__{axis}|__\w+_{axis}_range_1", name)]
        growth = length - min((scalars[name] for name in ends), default=0)
        scalars |= {name: scalars[name] + growth for name in ends}
    for array in program.containers.values():
        if array.shape and all(getattr(stride, "name", None) in scalars for stride in array.strides):
            step = 1
            for stride, extent in sorted(
                zip(array.strides, array.shape, strict=True), key=lambda dim: small[dim[0].name]
            ):
                scalars[stride.name] = step
                step *= evaluate(extent, scalars)
    return scalars


def arguments_for(program, scalars):
    signature, random = Signature(program), np.random.default_rng(0)
    arrays = {
        name: random.random([evaluate(extent, scalars) for extent in array.shape]).astype(array.dtype.name)
        for name, array in signature.arrays.items()
    }
    return signature.bind(scalars | arrays, rearrange=True)


def fixed_by_hand(program, scalars):
    units = {name: ONE for name, value in scalars.items() if name.endswith("_stride") and value == 1}
    containers = {
        name: each.with_layout(lambda expr: simplify(substitute(expr, units)))
        for name, each in program.containers.items()
    }
    return replace(program, containers=containers)


def compare(case, build_only):
    program = files.read((case / "dace2.sdfg").read_bytes(), case.name)
    scalars = grown(program, np.load(case / "inputs.npz"))
    by_hand, target = fixed_by_hand(program, scalars), target_for({})
    variants = [program, optimize(program, target).program, optimize(by_hand, target).program]
    launchers = [launcher_for(each, "cpu") for each in variants]
    if build_only:
        return "built"
    arguments, samples, results = arguments_for(program, scalars), [[] for _ in variants], []
    for launcher in launchers:
        launcher(own := arguments_for(program, scalars))()
        results.append([own[name] for name in sorted(Signature(program).written)])
    for result in results[1:]:
        for found, expected in zip(result, results[0], strict=True):
            np.testing.assert_allclose(found, expected, 1e-9, 1e-9)
    for _ in range(ROUNDS):
        for launcher, own in zip(launchers, samples, strict=True):
            own += (each.milliseconds for each in time_calls(launcher, Signature(program), arguments, CALLS))
    plain, found, hand = map(statistics.median, samples)
    return f"as read {plain:6.2f} ms   no hint {found:6.2f} ms   by hand {hand:6.2f} ms   ratio {found / hand:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--build-only", action="store_true")
    options = parser.parse_args()
    for case in options.cases:
        try:
            print(f"{case.name:24}{compare(case, options.build_only)}", flush=True)
        except SdfgError as error:
            print(f"{case.name:24} does not run: {error}")


if __name__ == "__main__":
    main()
