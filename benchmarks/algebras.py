"""What `analyze` would cost with another algebra: replays its sums and products of formulas in each.

Operands are converted ahead of the timing, each atom becomes a plain symbol, and each of SymPy's rings has only the
generators that one operation needs. All of that favours the others.
"""

import argparse
import statistics
import subprocess
import sys
import time
from functools import cache, reduce
from operator import add, mul
from pathlib import Path

import sympy
from click.testing import CliRunner
from sympy.polys.rings import ring

from sdfgtool.analysis.cost import formula
from sdfgtool.ir.algebra import Poly
from sdfgtool.ir.expr import Ref


def seconds_of(*words):
    def once():
        start = time.perf_counter()
        subprocess.run([sys.executable, *words], check=True, capture_output=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(3))


def operations_of(file):
    """Those of `analyze --json`, as pairs of an operator and its operands. Its caches allow one file for a process."""
    found, total, multiply = [], formula.total, formula.Formula.__mul__

    def note_sum(parts):
        found.append((add, parts := list(parts)))
        return total(parts)

    def note_product(left, right):
        found.append((mul, [left, formula.formula(right)]))
        return multiply(left, right)

    formula.total, formula.Formula.__mul__ = note_sum, note_product
    from sdfgtool.cli.main import cli, guarded  # Only now, so that the analysis imports the noting `total`.

    with guarded():
        CliRunner().invoke(cli, ["analyze", "--json", str(file)], catch_exceptions=False)
    formula.total, formula.Formula.__mul__ = total, multiply
    return [(operator, operands) for operator, operands in found if len(operands) > 1]


def as_ours(operator, operands):
    return (lambda: formula.total(operands)) if operator is add else lambda: operands[0] * operands[1]


@cache
def expression_of(value):
    terms = value.terms.items()
    return sympy.Add(*(sympy.Mul(factor, *(sympy.Symbol(f"a{atom}") for atom in term)) for term, factor in terms))


def as_expressions(operator, operands):
    own = list(map(expression_of, operands))
    return (lambda: sympy.Add(*own)) if operator is add else lambda: sympy.expand_mul(sympy.Mul(*own))


@cache
def ring_of(generators):
    return ring([f"a{number}" for number in range(generators or 1)], sympy.QQ)[0]


def as_rings(operator, operands):
    atoms = sorted({atom for each in operands for atom in each.atoms}) or [None]
    terms = ({tuple(map(term.count, atoms)): factor for term, factor in each.terms.items()} for each in operands)
    own = list(map(ring_of(len(atoms)).from_dict, terms))
    return lambda: reduce(operator, own)


@cache
def polynomial_of(value):
    """The IR's algebra has no fractions, so this is a multiple."""
    terms = (value * value.denominator).terms.items()
    return Poly({tuple(map(Ref, sorted(f"a{atom}" for atom in term))): factor for term, factor in terms})


def as_polynomials(operator, operands):
    own = list(map(polynomial_of, operands))
    return lambda: reduce(operator, own)


ALGEBRAS = {"ours": as_ours, "the IR's": as_polynomials, "SymPy's rings": as_rings, "SymPy's Expr": as_expressions}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    file = parser.parse_args().file
    loading = seconds_of("-c", "import gc, sympy.polys.rings; gc.freeze()") - seconds_of("-c", "pass")
    whole, operations = seconds_of("-m", "sdfgtool", "analyze", "--json", file), operations_of(file)
    print(f"analyze --json: {whole:.2f} s, with {len(operations)} sums and products; importing SymPy: {loading:.2f} s")
    for name, prepare in ALGEBRAS.items():
        calls = [prepare(*each) for each in operations]
        start = time.perf_counter()
        for call in calls:
            call()
        print(f"{name:<16}{time.perf_counter() - start:7.3f} s")


if __name__ == "__main__":
    main()
