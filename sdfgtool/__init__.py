"""Check, transform, compile and time stateful dataflow multigraphs.

The names in `__all__` are the whole Python API. The modules of this package may change in any release.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sdfgtool.errors import SdfgError

if TYPE_CHECKING:
    from sdfgtool.api.builder import Builder
    from sdfgtool.api.program import Program, load, load_built, loads, validate
    from sdfgtool.frontends.jit.function import jit
    from sdfgtool.runtime.gpu_streams import on_stream

__version__ = "0.1.0"
__all__ = ["Builder", "Program", "SdfgError", "jit", "load", "load_built", "loads", "on_stream", "validate"]
_MODULES = {"Builder": "api.builder", "jit": "frontends.jit.function", "on_stream": "runtime.gpu_streams"}


def __getattr__(name: str) -> Any:
    """Loads on first use: the command line imports this package too, and must not wait for the rest."""
    if name not in __all__:
        raise AttributeError(f"module 'sdfgtool' has no attribute {name!r}")
    return getattr(import_module(f"sdfgtool.{_MODULES.get(name, 'api.program')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
