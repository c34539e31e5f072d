"""The jobs on one case. Each takes the device and the case, and gives its figures."""

import inspect
import os
import pickle
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import sdfgtool
from gpu_checks.cases import copied
from gpu_checks.device import Skipped, require_close
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.atomic import write_atomically
from sdfgtool.runtime.timing import own_copy

MOST_PYTHON_ITERATIONS = 3000


def ours(device, case):
    return device.function(case.scratch / "ours", lambda: case.optimized(device.backend))


def laid_out(function, inputs):
    """All arguments, in new arrays with the strides that the program asks for."""
    return function._executable.signature.bind(copied(inputs), rearrange=True)


def compare(device, case, found, expected):
    for name, wanted in expected.items():
        if isinstance(wanted, np.ndarray) and name in found and name not in case.undefined:
            require_close(name, device.fetched(found[name]).reshape(wanted.shape), wanted, looseness=case.looseness)


def results(device, case):
    """With the host's arrays, and with the device's on a stream."""
    function, (inputs, expected) = ours(device, case), case.small()
    function(**(on_host := laid_out(function, inputs)))
    compare(device, case, on_host, expected)
    if device.emulate:
        return {}
    resident = {name: device.moved(value) for name, value in laid_out(function, inputs).items()}
    with sdfgtool.on_stream(stream := device.xp.cuda.Stream(non_blocking=True)):
        function(**resident)
    stream.synchronize()
    compare(device, case, resident, expected)
    (source,) = (file for file in (case.scratch / "ours").iterdir() if file.suffix in (".cu", ".hip"))
    return {"has_barriers": "__syncthreads" in source.read_text()}


def sanitized(device, case):
    """What compute-sanitizer watches. The library's kernels are not ours to judge."""
    os.environ["SDFGTOOL_GPU_BLAS"] = ""
    function = ours(device, case)
    function(**laid_out(function, case.small()[0]))
    return {}


def prepare(device, case):
    """Our build, and the large arguments with their results from the CPU."""
    ours(device, case)
    inputs = case.small()[0] if device.emulate else case.large()
    on_cpu = case.optimized("cpu").compile()
    arguments = laid_out(on_cpu, inputs)
    on_cpu(**(expected := laid_out(on_cpu, inputs)))
    strides = {name: value.strides for name, value in arguments.items() if isinstance(value, np.ndarray)}
    changed = {name: expected[name] for name in Signature(sdfgtool.load(case.file)._tree).written}
    write_atomically(case.scratch / "large.pickle", pickle.dumps((inputs | arguments, strides, changed)))
    return {}


def timed(device, case, call_with):
    """The data are on the device, and the same for each call. The last call's results are checked."""
    arguments, strides, expected = pickle.loads((case.scratch / "large.pickle").read_bytes())
    arguments |= {name: own_copy(arguments[name], each) for name, each in strides.items()}
    resident = {name: device.moved(value) for name, value in arguments.items()}
    originals = {name: resident[name].copy() for name in expected}

    def restore():
        for name, original in originals.items():
            resident[name][...] = original

    milliseconds = device.milliseconds(lambda: call_with(resident), restore)
    compare(device, case, resident, expected)
    return {"ms": milliseconds}


def time_ours(device, case):
    function = ours(device, case)
    names = function._executable.signature.program.arguments
    return timed(device, case, lambda arguments: function(**{name: arguments[name] for name in names}))


def time_cupy(device, case):
    """The kernel's own source, with CuPy for NumPy."""
    if not (kernel := case.array_code):
        raise Skipped("it has no NumPy source")
    names, iterations = list(inspect.signature(kernel).parameters), 0

    def counted(*bounds):
        nonlocal iterations
        bounds = [int(each) for each in bounds]  # An element of CuPy's is no index.
        if (iterations := iterations + len(range(*bounds))) > MOST_PYTHON_ITERATIONS:
            raise Skipped("it loops over single elements, which CuPy is not meant for")
        return range(*bounds)

    def call(arguments):
        nonlocal iterations
        iterations = 0
        kernel(*map(arguments.get, names))

    kernel.__globals__.update(np=device.xp, range=counted)
    return timed(device, case, call)


def configured_dace(device):
    if not find_spec("dace"):
        raise Skipped("DaCe is not installed")
    import dace

    # DaCe looks for the CMake that pip has put beside this Python, whose environment need not be active.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    dace.Config.set("compiler", "cuda", "backend", value=device.backend)
    dace.Config.set("compiler", "allow_view_arguments", value=True)
    return dace


def build_dace(device, case):
    """As DaCe's own benchmarks do it, with the arguments on the device."""
    dace = configured_dace(device)
    from dace.transformation.auto.auto_optimize import auto_optimize

    sdfg = dace.SDFG.from_file(str(case.file))
    auto_optimize(sdfg, dace.DeviceType.CPU if device.emulate else dace.DeviceType.GPU, use_gpu_storage=True)
    sdfg.build_folder = str(case.scratch / "dace")
    sdfg.compile(return_program_handle=False)
    (case.scratch / "dace.built").touch()
    return {}


def time_dace(device, case):
    configured_dace(device)
    from dace.codegen.compiler import load_precompiled_sdfg

    compiled = load_precompiled_sdfg(case.scratch / "dace")
    names = list(compiled.sdfg.arglist())
    return timed(device, case, lambda arguments: compiled(**{name: arguments[name] for name in names}))
