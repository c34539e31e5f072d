"""A program's graph as a cell's output."""

from sdfgtool.editor.description import describe
from sdfgtool.editor.pictures import svg_of
from sdfgtool.ir.nodes import Program


def picture_of(program: Program) -> str:
    """A picture needs no script, so it also shows in a notebook that is not trusted, or exported."""
    return svg_of(describe(program, (), {}), None, expands_all=False).decode()
