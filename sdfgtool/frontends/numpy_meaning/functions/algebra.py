"""Products and solvers, through DaCe's library nodes."""

from __future__ import annotations

from collections.abc import Sequence
from string import ascii_letters
from typing import Any

import dace
import numpy as np
from dace.frontend.common.op_repository import Replacements

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning import ufuncs
from sdfgtool.frontends.numpy_meaning.functions.table import (
    as_array,
    converted,
    implements,
    standing_for,
)
from sdfgtool.frontends.numpy_meaning.graph import Element, Graph, Value
from sdfgtool.frontends.numpy_meaning.kinds import Dtype, supported
from sdfgtool.frontends.numpy_meaning.shapes import fit, require_equal


def _operands(graph: Graph, arrays: Sequence[Value], dtype: Dtype | None = None) -> tuple[Dtype, list[str]]:
    dtype = dtype or supported(np.result_type(*(graph.kind(as_array(graph, each)).dtype for each in arrays)))
    return dtype, [graph.for_dace(each, dtype) for each in arrays]


@implements(np.einsum)
def _einsum(graph: Graph, spelled: Value, /, *arrays: Value, optimize: Value = False) -> Value:
    text = str(spelled).replace(" ", "")
    if "." in text or not isinstance(spelled, dace.frontend.python.common.StringLiteral):
        raise Unsupported("np.einsum with an ellipsis, or with lists of axes")
    np.einsum(text, *(ufuncs.sample(graph, as_array(graph, each)) for each in arrays))
    given, arrow, kept = text.partition("->")
    kept = kept if arrow else "".join(each for each in sorted(ascii_letters) if given.count(each) == 1)
    extents: dict[str, Any] = {}
    for letters, array in zip(given.split(","), arrays, strict=True):
        require_equal(graph, shape := graph.shape(array), tuple(map(extents.setdefault, letters, shape)))
    fitted = [fit(graph, x, tuple(extents[at] for at in own)) for own, x in zip(given.split(","), arrays, strict=True)]
    dtype, operands = _operands(graph, fitted)
    result = graph.temporary(dtype, tuple(graph.sizes.normal(extents[each]) for each in kept))
    if 0 in extents.values():
        graph.assign(result, 0)
        return result
    from dace.libraries.blas.nodes.einsum import Einsum

    node, state = Einsum("einsum"), graph.state()
    node.einsum_str = f"{given}->{kept}"
    state.add_node(node)
    for at, each in enumerate(operands):
        node.add_in_connector(connector := f"in{at:02}")
        state.add_edge(state.add_read(each), None, node, connector, graph.sdfg.make_array_memlet(each))
    node.add_out_connector("out")
    state.add_edge(node, "out", state.add_write(result), None, graph.sdfg.make_array_memlet(result))
    is_view = len(arrays) == 1 and set(given) == set(kept)
    return standing_for(graph, result, arrays[0], "np.einsum that gives a view; copy it") if is_view else result


@implements(np.matmul)
def matmul(graph: Graph, left: Value, right: Value, /) -> Value:
    one, other = (graph.shape(as_array(graph, each)) for each in (left, right))
    require_equal(graph, one[-1:], other[-2:][:1])
    batch = min(len(one[:-2]), len(other[:-2]))
    require_equal(graph, one[:-2][len(one[:-2]) - batch :], other[:-2][len(other[:-2]) - batch :])
    one, other = graph.shape(left), graph.shape(right)
    if len(one) > 2 or len(other) > 2 or {0, 1} & {*one, *other}:
        outer = "abcdefgh"[: max(len(one), len(other), 2) - 2]
        first, second = (f"{outer}ik"[-len(one) :], f"{outer}kj"[-len(other) :] if len(other) > 1 else "k")
        kept = outer + "i" * (len(one) > 1) + "j" * (len(other) > 1)
        return _einsum(graph, dace.frontend.python.common.StringLiteral(f"{first},{second}->{kept}"), left, right)
    dtype, operands = _operands(graph, [left, fit(graph, right, (one[-1], *other[1:]))])
    product = graph.replacement(Replacements.getop("Array", "MatMult"), *operands)
    if len(one) + len(other) > 2:
        return product
    graph.compute(number := graph.temporary(dtype), "{0}", Element(product, [0]))
    return number


@implements(np.dot)
def _dot(graph: Graph, a: Value, b: Value) -> Value:
    if not (graph.is_array(a) and graph.is_array(b)):
        return ufuncs.apply(graph, np.multiply, *(converted(graph, each, graph.kind(each).dtype) for each in (a, b)))
    if len(graph.shape(b)) > 2:
        raise Unsupported("np.dot with more than two dimensions on the right; use @ or np.einsum")
    return matmul(graph, a, b)


@implements(np.linalg.solve, name="solve")
@implements(np.linalg.inv, name="inv")
@implements(np.linalg.cholesky, name="cholesky")
def _factor(graph: Graph, a: Value, /, *right: Value, name: str) -> Value:
    dtype = supported(getattr(np.linalg, name)(*(ufuncs.sample(graph, as_array(graph, x)) for x in (a, *right))).dtype)
    if len(shape := graph.shape(a)) != 2 or any(len(graph.shape(each)) > 2 for each in right):
        raise Unsupported(f"np.linalg.{name} of a stack of matrices")
    require_equal(graph, shape[:1] * (1 + len(right)), (shape[1], *(graph.shape(each)[0] for each in right)))
    return graph.replacement(f"numpy.linalg.{name}", *_operands(graph, [a, *right], dtype)[1])
