"""The part of the GT4Py backends that needs no GT4Py. tests/peers/gt4py_backends has the rest."""

import importlib
import sys

import numpy as np
import pytest

from sdfgtool.api.program import wrap
from sdfgtool.errors import MissingFromMachine
from sdfgtool.frontends.gt4py.bodies import Body
from sdfgtool.frontends.gt4py.layouts import Variant
from sdfgtool.frontends.gt4py.nests import Stage, nest
from sdfgtool.frontends.gt4py.signature import Signature
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import const
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every

A = np.arange(20.0).reshape(4, 5)


def differences_of_squares(along, variant):
    """The first point has no neighbour, which only a choice on its index keeps from being read."""
    signature, ranges = Signature(variant), {"Cell": (const(0), const(4)), "K": (const(0), const(5))}
    terms, dims = signature.terms, {"Cell": "horizontal", "K": "vertical"}
    a, out = (terms.load(signature.field(name, DType.float64, dims, {"Cell": 4, "K": 5})) for name in ("a", "out"))
    squares = terms.load(signature.temporary("squares", DType.float64, dims).cover(ranges))
    before = terms.load(squares.detail, [terms.index(dim, -(dim == along)) for dim in dims])
    is_inside = terms.call("gt", terms.index(along), terms.const(0, DType.int32))
    stages = []
    for pair in (
        (squares, terms.call("mul", a, a)),
        (out, terms.select(is_inside, terms.call("sub", squares, before), a)),
    ):
        (body := Body(signature)).assign([pair])
        stages.append(Stage(ranges, body.sequence(), tuple(body.accesses)))
    return signature.finish("differences", nest(stages, signature)).program


@pytest.mark.parametrize(
    ("along", "order", "loops", "kept"),
    [
        ("K", "C", ["cell", "k", "k"], 1),
        ("Cell", "C", ["cell", "k", "cell", "k"], 2),
        ("Cell", "F", ["k", "cell", "cell"], 1),
        ("K", "F", ["k", "cell", "k", "cell"], 2),
    ],
)
def test_stages_share_the_outer_loop_where_no_value_crosses_it(along, order, loops, kept):
    program = differences_of_squares(along, Variant((("a", "Cell"), ("out", "Cell")) if order == "F" else ()))
    assert [loop.var for loop in every(Loop, program.body)] == loops
    assert len(program.containers["squares"].shape) == kept
    axis = int(along == "K")
    expected = np.concatenate([A.take([0], axis), np.diff(A * A, axis=axis)], axis)
    wrap(program).compile("interpret")(A.copy(order), out := np.zeros((4, 5), order=order))
    assert np.array_equal(out, expected)


def test_without_gt4py_the_import_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gt4py", None)
    monkeypatch.delitem(sys.modules, "sdfgtool.gt4py", raising=False)
    with pytest.raises(MissingFromMachine, match=r"sdfgtool.gt4py needs the package gt4py.*\[gt4py\]"):
        importlib.import_module("sdfgtool.gt4py")
