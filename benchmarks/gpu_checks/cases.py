"""The programs to check, each with small arguments and their results, and with large arguments to time."""

import re
import runpy
import sys
from functools import cached_property
from importlib import import_module
from pathlib import Path

import numpy as np

import sdfgtool

APPLICATIONS = ("cloudsc", "icon")


def copied(arguments):
    return {name: value.copy("K") if isinstance(value, np.ndarray) else value for name, value in arguments.items()}


class Case:
    """`looseness` multiplies the tolerance. The arrays that are `undefined` are not compared."""

    looseness, undefined, array_code = 1, (), None

    def __init__(self, path, scratch):
        self.path, self.scratch, self.file = path, scratch, path / "dace2.sdfg"

    def optimized(self, backend):
        return sdfgtool.load(self.file).optimize(backend)


class Kernel(Case):
    """A folder with the NumPy source of its program."""

    @cached_property
    def source(self):
        return runpy.run_path(str(self.path / "kernel.py"))

    @property
    def array_code(self):
        return self.source["kernel"]

    def inputs(self, size):
        sizes, kinds = self.source["SIZES"][size], self.source["ARGS"]
        made = self.source["make_inputs"](np.random.default_rng(0), **sizes)
        return sizes | {name: np.asarray(made[name], kind.partition("[")[0])[()] for name, kind in kinds.items()}

    def small(self):
        expected = copied(inputs := self.inputs("small"))
        self.array_code(**{name: expected[name] for name in self.source["ARGS"]})
        return inputs, expected

    def large(self):
        return self.inputs("bench")


class Stencil(Case):
    """A graph from GT4Py, with the arguments and results of one of its calls."""

    OF_GRID, OF_MESH = {"I": 250, "J": 250, "K": 72}, {"K": 100_000}  # A mesh's size is built into its graph.

    def stored(self, name):
        return {key: value[()] for key, value in np.load(self.path / f"{name}.npz").items()}

    def small(self):
        return (inputs := self.stored("inputs")), inputs | self.stored("expected")

    def large(self):
        """The first dimension is contiguous, as GT4Py has it on a GPU."""
        old, fields = self.stored("inputs"), {}
        for found in filter(None, (re.fullmatch(r"__(\w+)_([^_]+)_stride", name) for name in old)):
            fields.setdefault(found[1], []).append(found[2])
        growth = self.OF_GRID if any("I" in dims for dims in fields.values()) else self.OF_MESH
        new = old | {f"__{dim}": old[f"__{dim}"] + more for dim, more in growth.items() if f"__{dim}" in old}
        for name, dims in fields.items():
            shape, stride = old[name].shape if name in old else [old[f"__{dim}"] for dim in dims], 1
            for dim, extent in zip(dims, shape, strict=True):
                new[f"__{name}_{dim}_stride"], stride = stride, stride * (extent + growth.get(dim, 0))
                if (end := f"__{name}_{dim}_range_1") in old:
                    new[end] += growth.get(dim, 0)
            if name in old:
                new[name] = np.pad(old[name], [(0, growth.get(dim, 0)) for dim in dims], "wrap")
        return new


class Application(Case):
    """Its path is `bench_applications.py/NAME`, which has its arguments. The reference is the CPU's code as read."""

    looseness = 100

    def __init__(self, path, scratch):
        super().__init__(path, scratch)
        sys.path.append(str(path.parents[1]))
        self.tool = tool = import_module(path.parent.stem)
        file, self.make_inputs = tool.APPLICATIONS[path.name]
        self.file, self.undefined = tool.unpack(tool.PUBLIC / file, scratch), (tool.UNDEFINED,)

    @cached_property
    def program(self):
        return sdfgtool.load(self.file)

    def large(self):
        return self.make_inputs(self.tool.signature_of(str(self.program)), np.random.default_rng(0))

    def small(self):
        usual = self.tool.CLOUDSC_SIZES
        self.tool.CLOUDSC_SIZES = usual | {"klon": 70, "kfdia": 70}
        expected = copied(inputs := self.large())
        self.tool.CLOUDSC_SIZES = usual
        self.program.compile()(**expected)
        return inputs, expected

    def optimized(self, backend):
        return self.program.optimize(
            backend, **{name: each for name, each in self.large().items() if type(each) is int}
        )


def case_at(path, scratch):
    kind = Application if path.parent.suffix == ".py" else Kernel if (path / "kernel.py").exists() else Stencil
    return kind(path, scratch)


def paths_of(kernels, shared):
    """By name, and those first that take longest to build."""
    tool = Path(shared, "tools/bench_applications.py")
    applications = [tool / name for name in APPLICATIONS] if tool.exists() else []
    others = sorted([*shared.glob("cases/kernels/*/"), *shared.glob("cases/features/gt4py_*/")])
    return {path.name: path for path in (*applications, *others, *kernels)}
