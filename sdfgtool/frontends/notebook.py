"""A program's graph as a cell's output."""

import warnings

from sdfgtool.editor.description import describe
from sdfgtool.editor.pictures import svg_of
from sdfgtool.errors import MissingFromMachine
from sdfgtool.ir.nodes import Program


def picture_of(program: Program) -> str | None:
    """A picture needs no script, so it also shows in a notebook that is not trusted, or exported.

    With None, Jupyter shows the program's `repr`. An error would fail every cell that ends in a program.
    """
    try:
        return svg_of(describe(program, (), {}), None, expands_all=False).decode()
    except MissingFromMachine as missing:
        warnings.warn(str(missing), stacklevel=1)
        return None
