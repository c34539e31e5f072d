"""The packages that a front end needs, and that a plain install lacks."""

from importlib import import_module
from types import ModuleType

from sdfgtool.errors import MissingFromMachine


def import_extra(package: str, user: str) -> ModuleType:
    """The extra has the name of its package. `user` is what needs it, for the message."""
    try:
        return import_module(package)
    except ImportError as error:
        problem = "is not installed" if error.name == package else f"cannot be imported ({error})"
        advice = f"install sdfgtool with its extra, as in pip install '.[{package}]'"
        raise MissingFromMachine(f"{user} needs the package {package}, which {problem}; {advice}") from None
