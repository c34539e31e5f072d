"""Which GPU GT4Py allocates on."""

from __future__ import annotations

import sys


def backend_for(is_for_gpu: bool) -> str:
    """GT4Py has imported CuPy, if that is installed, and follows its vendor."""
    if not is_for_gpu:
        return "cpu"
    return "hip" if (cupy := sys.modules.get("cupy")) and cupy.cuda.runtime.is_hip else "cuda"
