"""sdfgtool as a backend of GT4Py.

Importing this registers "sdfgtool:cpu" and "sdfgtool:gpu" with `gt4py.cartesian`. `run_cpu` and `run_gpu` are the
backends for `gt4py.next`, and `make_backend` makes one with options.
"""

from sdfgtool.extras import import_extra

import_extra("gt4py", "sdfgtool.gt4py")

from gt4py.cartesian.backend import register  # noqa: E402

from sdfgtool.frontends.gt4py.cartesian import CpuBackend, GpuBackend  # noqa: E402
from sdfgtool.frontends.gt4py.next import make_backend  # noqa: E402

__all__ = ["make_backend", "run_cpu", "run_gpu"]

register(CpuBackend)
register(GpuBackend)
run_cpu, run_gpu = make_backend(), make_backend(gpu=True)
