"""The dimensions of arrays that are declared flat, as docc's are, and indexed as in `A[i * M + j]`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from sdfgtool.analysis.accesses import is_unknown, variable_of
from sdfgtool.analysis.delinearize import recover_dimensions
from sdfgtool.ir.algebra import Poly, poly, product
from sdfgtool.ir.expr import ONE, Expr, Ref, names, substitute
from sdfgtool.ir.layout import row_major
from sdfgtool.ir.nodes import Container
from sdfgtool.ir.tree import written
from sdfgtool.transforms.regions.uses import Use
from sdfgtool.transforms.step import Context


def with_dimensions(array: Container, uses: list[Use], context: Context) -> tuple[Container, list[Use]]:
    """The array and its uses with several dimensions, if the loops prove that its rows do not overlap."""
    if array.strides != (ONE,) or any(not use.loops or len(use.index) != 1 or use.ref.slices for use in uses):
        return array, uses
    if not any(len(term) > 1 for use in uses for term in poly(use.index[0]).terms):
        return array, uses
    accesses = context.literal_dependences.accesses
    nests = dict.fromkeys(use.loops[0].id for use in uses)
    group = [each for nest in nests for each in accesses.by_loop[nest] if each.ref.name == array.name]
    found, sizes = recover_dimensions(group, accesses)
    rows = [size.expr() for size in reversed(sizes or ())]
    if not rows or not names(*rows) <= set(context.program.arguments) - written(context.program.body):
        return array, uses
    indices = {(each.ref, tuple(map(_over_variables, index))) for each, index in found.items()}
    by_ref, shape = dict(indices), (exact_quotient(array.shape[0], product(rows)), *rows)
    recovered = replace(array, shape=shape, strides=row_major(shape))
    if len(by_ref) < len(indices) or not all(_is_same(use, by_ref, recovered, context) for use in uses):
        return array, uses
    return recovered, [replace(use, index=by_ref[use.ref]) for use in uses]


def _over_variables(index: Poly) -> Expr:
    atoms = (atom for atom in names(index.expr()) if not is_unknown(atom))
    return poly(substitute(index.expr(), {atom: Ref(variable_of(atom)) for atom in atoms})).expr()


def _is_same(use: Use, indices: Mapping[Ref, tuple[Expr, ...]], array: Container, context: Context) -> bool:
    """Whether the index spells the use's own address, in names that mean there what they did to the analysis."""
    if use.ref not in indices or not names(*(index := indices[use.ref])) <= names(use.ref, *array.layout_exprs):
        return False
    if not names(*index).isdisjoint(written(context.program.body).intersection(context.program.arguments)):
        return False
    return sum(map(Poly.__mul__, map(poly, index), array.strides), poly(0)) == poly(use.index[0])


def exact_quotient(total: Expr | None, row: Poly) -> Expr | None:
    """If it divides exactly."""
    if total is None or len(row.terms) != 1:
        return None
    ((divisors, factor),), terms = row.terms.items(), {}
    for term, multiple in poly(total).terms.items():
        if multiple % factor or any(term.count(each) < divisors.count(each) for each in divisors):
            return None
        left = list(term)
        for each in divisors:
            left.remove(each)
        terms[tuple(left)] = multiple // factor
    return Poly(terms).expr()
