"""Products, solvers and Fourier transforms, through DaCe's library nodes."""

from __future__ import annotations

from collections.abc import Sequence
from string import ascii_letters
from typing import Any

import numpy as np
from dace.frontend.common.op_repository import Replacements
from dace.frontend.python.common import StringLiteral

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning import integers, subscripts, ufuncs
from sdfgtool.frontends.numpy_meaning.faults import raise_if
from sdfgtool.frontends.numpy_meaning.functions.table import (
    FUNCTIONS,
    as_array,
    as_axes,
    as_constant,
    converted,
    implements,
)
from sdfgtool.frontends.numpy_meaning.graph import Element, Graph, Value
from sdfgtool.frontends.numpy_meaning.kinds import BOOL, Dtype, supported
from sdfgtool.frontends.numpy_meaning.shapes import fit, require_equal


def _operands(graph: Graph, arrays: Sequence[Value], dtype: Dtype | None = None) -> tuple[Dtype, list[str]]:
    dtype = dtype or supported(np.result_type(*(graph.kind(as_array(graph, each)).dtype for each in arrays)))
    return dtype, [graph.for_dace(each, dtype) for each in arrays]


@implements(np.einsum)
def _einsum(graph: Graph, spelled: Value, /, *arrays: Value, optimize: Value = False) -> Value:
    text = str(spelled).replace(" ", "")
    if "." in text or not isinstance(spelled, StringLiteral):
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
    if len(arrays) == 1 and set(given) == set(kept):
        graph.standing_for(result, arrays[0], "np.einsum that gives a view; copy it", f"einsum({text!r}, {{}})")
    return result


@implements(np.tensordot)
def _tensordot(graph: Graph, a: Value, b: Value, axes: Value = 2) -> Value:
    axes, rank = as_constant(graph, axes), len(graph.shape(a))
    np.tensordot(ufuncs.sample(graph, a), ufuncs.sample(graph, b), axes)
    left, right = list(ascii_letters[:rank]), list(ascii_letters[rank : rank + len(graph.shape(b))])
    ours, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    for one, other in zip(ours, theirs, strict=True):
        right[other] = left[one]
    kept = (each for each in left + right if (each in left) != (each in right))
    return _einsum(graph, StringLiteral(f"{''.join(left)},{''.join(right)}->{''.join(kept)}"), a, b)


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
        return _einsum(graph, StringLiteral(f"{first},{second}->{kept}"), left, right)
    dtype, operands = _operands(graph, [left, fit(graph, right, (one[-1], *other[1:]))])
    product = graph.replacement(Replacements.getop("Array", "MatMult"), *operands)
    if len(one) + len(other) > 2:
        return product
    graph.compute(number := graph.temporary(dtype), "{0}", Element(product, [0]))
    return number


@implements(np.dot)
def _dot(graph: Graph, a: Value, b: Value) -> Value:
    a, b = (FUNCTIONS[np.array](graph, each) if isinstance(each, tuple | list) else each for each in (a, b))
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
    result = graph.replacement(f"numpy.linalg.{name}", *_operands(graph, [a, *right], dtype)[1])

    def blame_the_matrix() -> None:
        """A failure fills the result with NaN, but so may a NaN in an operand."""
        are_finite = [FUNCTIONS[np.all](graph, ufuncs.apply(graph, np.isfinite, each)) for each in (a, *right)]
        problem = "not positive definite" if name == "cholesky" else "singular"
        raise_if(graph, "derail", f"LinAlgError: the matrix is {problem}", "{0} and {1}", *(are_finite * 2)[:2])

    if graph.sizes.holds(shape[0] - 1) and graph.sizes.holds(graph.shape(result)[-1] - 1):
        graph.compute(is_nan := graph.temporary(BOOL), "{0} != {0}", Element(result, [0] * len(graph.shape(result))))
        graph.branch(is_nan, blame_the_matrix)
    return result


@implements(np.fft.fft, name="fft")
@implements(np.fft.ifft, name="ifft")
def _fourier(graph: Graph, a: Value, *, axis: Value = -1, norm: Value = None, name: str) -> Value:
    """DaCe's node takes one vector, and would scale it in integers."""
    shape, scaled = graph.shape(as_array(graph, a)), "forward" if name == "fft" else "backward"
    (along,), mode = as_axes(graph, axis, len(shape)), "backward" if norm is None else str(norm)
    result = graph.temporary(dtype := supported(np.fft.fft(ufuncs.sample(graph, a), norm=mode).dtype), shape)  # type: ignore[arg-type]
    if not graph.sizes.holds(shape[along] - 1):
        raise_if(graph, "stop", "ValueError: a Fourier transform of no elements", "{0} == 0", shape[along])

    def transform(at: list[Any]) -> None:
        key, unscaled = (*at[:along], slice(None), *at[along:]), "backward" if name == "fft" else "forward"
        vector = graph.copied(subscripts.load(graph, a, key), dtype)
        subscripts.store(
            graph, result, key, graph.replacement(f"numpy.fft.{name}", vector, norm=StringLiteral(unscaled))
        )

    graph.loops((*shape[:along], *shape[along + 1 :]), transform)
    if mode not in (scaled, "ortho"):
        return result
    count = integers.plain(shape[along])
    factor = ufuncs.apply(graph, np.power, count, -0.5 if mode == "ortho" else -1.0, spelled=pow)
    return ufuncs.apply(graph, np.multiply, result, factor)
