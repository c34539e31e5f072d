"""The packages that only some features need, and that a plain install lacks."""

from importlib import import_module
from types import ModuleType

from sdfgtool.errors import MissingFromMachine

_EXTRAS = {"dace": ("dace", "dace"), "gt4py": ("gt4py", "gt4py"), "quickjs": ("quickjs-ng", "svg")}  # Package, extra.


def import_extra(module: str, user: str) -> ModuleType:
    """`user` is what needs it, for the message."""
    try:
        return import_module(module)
    except ImportError as error:
        package, extra = _EXTRAS[module]
        problem = "is not installed" if error.name == module else f"cannot be imported ({error})"
        advice = f"install sdfgtool with its extra, as in pip install '.[{extra}]'"
        raise MissingFromMachine(f"{user} needs the package {package}, which {problem}; {advice}") from None
