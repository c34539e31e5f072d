"""Recovers dimensions from flat addresses such as `j + i*M`, where the loop bounds prove that rows do not overlap."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from math import gcd

from sdfgtool.analysis.accesses import Access, Accesses
from sdfgtool.analysis.presburger import System, TooHard
from sdfgtool.ir.algebra import Monomial, Poly, poly
from sdfgtool.ir.expr import names
from sdfgtool.ir.layout import overlaps_itself
from sdfgtool.ir.spelling import spell

Index = tuple[Poly, ...]
_CARRIES = (0, -1, 1, -2, 2)  # `K - 1 + j*K` first splits into row j + 1 and column -1.


def common_indices(group: list[Access], accesses: Accesses) -> dict[Access, Index]:
    """Indices for accesses to one container, such that two touch one element exactly if their indices are equal."""
    return recover_dimensions(group, accesses)[0]


def recover_dimensions(
    group: list[Access], accesses: Accesses, prove: bool = True
) -> tuple[dict[Access, Index], list[Poly] | None]:
    """The indices, and the row sizes from the innermost on; None if the indices are the container's own.

    Without `prove`, rows may overlap: the indices still give the address, but two may give the same.
    """
    arrays = (accesses.program.containers.get(access.ref.name) for access in group[:1])
    is_plain = not any(array and overlaps_itself(array) for array in arrays)
    if is_plain and all(access.ref.has_own_layout and len(access.index) != 1 for access in group):
        return {access: tuple(map(poly, access.index)) for access in group}, None
    addresses = {access: access.address for access in group}
    strides = tuple({stride: None for address in addresses.values() for stride in _strides(address, accesses)})
    # Skewing adds to a stride: `j - i + i*M` walks rows of M, not of M - 1.
    leading = tuple(Poly({_leading(stride): 1}) for stride in strides)
    choices = [
        sizes
        for each in dict.fromkeys((tuple(map(_primitive, strides)), strides, leading))
        if (sizes := _row_sizes(each))
    ]
    for must_fit in (True, *[False] * (not prove)):
        for sizes in choices:
            split = {}
            for access in group:
                if not (index := _split(access, addresses[access], sizes, accesses, must_fit)):
                    break
                split[access] = index
            else:
                return split, sizes
    return {access: (address,) for access, address in addresses.items()}, []


def _strides(address: Poly, accesses: Accesses) -> list[Poly]:
    """The symbolic factors of what varies with a loop."""
    factors: dict[Monomial, Poly] = {}
    for monomial, factor in address.terms.items():
        if varying := tuple(atom for atom in monomial if accesses.depth(atom)):
            fixed = tuple(atom for atom in monomial if atom not in varying)
            factors[varying] = factors.get(varying, poly(0)) + Poly({fixed: factor})
    return [
        stride if stride.terms[_leading(stride)] > 0 else -stride for stride in factors.values() if any(stride.terms)
    ]


def _primitive(stride: Poly) -> Poly:
    content = gcd(*stride.terms.values())
    return Poly({monomial: factor // content for monomial, factor in stride.terms.items()})


def _leading(value: Poly) -> Monomial:
    return min(value.terms, key=_graded)


def _graded(monomial: Monomial) -> tuple[int, list[str]]:
    return -len(monomial), [spell(atom) for atom in monomial]


def _row_sizes(strides: tuple[Poly, ...]) -> list[Poly]:
    """The extents from the innermost on, if each stride divides the next."""
    ordered = sorted(dict.fromkeys(strides), key=lambda stride: (len(_leading(stride)), stride.terms[_leading(stride)]))
    divisions = [_divide(outer, inner) for inner, outer in pairwise([poly(1), *ordered])]
    return [] if any(remainder.terms for _, remainder in divisions) else [size for size, _ in divisions]


def _divide(dividend: Poly, divisor: Poly) -> tuple[Poly, Poly]:
    lead = _leading(divisor)
    quotient, remainder = poly(0), poly(0)
    while dividend.terms:
        monomial = _leading(dividend)
        factor = dividend.terms[monomial]
        if Counter(lead) <= Counter(monomial) and factor % divisor.terms[lead] == 0:
            term = Poly({tuple((Counter(monomial) - Counter(lead)).elements()): factor // divisor.terms[lead]})
            quotient, dividend = quotient + term, dividend - term * divisor
        else:
            term = Poly({monomial: factor})
            remainder, dividend = remainder + term, dividend - term
    return quotient, remainder


def _split(access: Access, address: Poly, sizes: list[Poly], accesses: Accesses, must_fit: bool) -> Index | None:
    index = []
    for size in sizes:
        rows, column = _divide(address, size)
        fitting = (
            carry
            for fits in (_plainly_fits, _provably_fits)
            for carry in _CARRIES
            if fits(column - size * carry, size, access, accesses)
        )
        if (carry := next(fitting, None) if must_fit else 0) is None:
            return None
        index.append(column - size * carry)
        address = rows + carry
    return address, *reversed(index)


def _plainly_fits(column: Poly, size: Poly, access: Access, _: Accesses) -> bool:
    def never_negative(quantity: Poly) -> bool:
        value = access.over_loops(quantity, upper=False)
        return value is not None and value.constant is not None and value.constant >= 0

    return never_negative(column) and never_negative(size - 1 - column)


def _provably_fits(column: Poly, size: Poly, access: Access, accesses: Accesses) -> bool:
    system = System(accesses).within(access.scope)
    containers = accesses.program.containers
    if all(name in containers and containers[name].is_extent for name in names(size.expr())):
        system.require(f"{system.term(size)} >= 1")  # An array with empty rows has no element to access.
    try:
        return not system.solvable(f"({system.term(column)} < 0 or {system.term(column)} >= {system.term(size)})")
    except TooHard:
        return False
