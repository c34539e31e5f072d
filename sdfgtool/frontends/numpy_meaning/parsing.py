"""From a function and the arguments of one call to a program, and the calls for which that is right."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import FunctionType
from typing import Any

from sdfgtool.errors import BadArgument, InvalidProgram, SdfgError, Unsupported
from sdfgtool.formats import files
from sdfgtool.frontends.jit.variant import Contract
from sdfgtool.frontends.numpy_meaning.aliases import located
from sdfgtool.frontends.numpy_meaning.dace_language import Spelled, parse_as_dace, with_other_meaning
from sdfgtool.frontends.numpy_meaning.expressions import DaceLanguage
from sdfgtool.frontends.numpy_meaning.faults import check_premises
from sdfgtool.frontends.numpy_meaning.graph import FAULT, legal_name
from sdfgtool.frontends.numpy_meaning.outside import Captured, Outside
from sdfgtool.frontends.numpy_meaning.results import Results
from sdfgtool.frontends.numpy_meaning.source import Definition
from sdfgtool.frontends.numpy_meaning.variables import Hints
from sdfgtool.frontends.numpy_meaning.visitor import Visitor
from sdfgtool.ir.nodes import Program
from sdfgtool.ir.tree import written
from sdfgtool.transforms.graph.simplify import simplify

_AS_IN_PYTHON = (TypeError, ValueError, IndexError, KeyError, NameError, AttributeError, ArithmeticError)


def parse(function: FunctionType, signature: inspect.Signature, arguments: tuple[Any, ...]) -> tuple[Program, Contract]:
    """`arguments` has a value for each parameter of the signature."""
    operators, construct = list[Spelled](), ""
    with warnings.catch_warnings(action="ignore"):
        try:
            text, contract = _parse_as_numpy(function, signature, arguments)
        except DaceLanguage as reason:
            text, contract, operators = parse_as_dace(function, signature, arguments)
            construct = str(reason).removeprefix("not supported: ")
    program, findings = files.check(text.encode(), function.__name__, warnings=False)
    code = function.__code__
    # The reader's warnings tell where DaCe's graph means something else than was written. An index that has been
    # proven or tested can seem out of bounds only at sizes that the guards rule out.
    for finding in (each for each in findings if construct or "is out of bounds" not in each.message):
        raise InvalidProgram(located(*(finding.source or (code.co_filename, code.co_firstlineno)), finding.message))
    assert program
    program = simplify(program).program
    if found := with_other_meaning(program, operators):
        problem = f"beside {construct}, `{found.sign}` would not have Python's meaning"
        advice = f"sdfgtool.load({function.__name__}.to_sdfg(...)) compiles it with DaCe's"
        raise InvalidProgram(located(*found.place, f"{problem}; {advice}"))
    changed = [at for at, name in enumerate(program.arguments) if name in written(program.body)]
    return program, replace(contract, written=changed)


def _parse_as_numpy(
    function: FunctionType, signature: inspect.Signature, arguments: tuple[Any, ...]
) -> tuple[str, Contract]:
    """Each pass starts with the types and the equal extents that those before it have found."""
    outside, hints, definitions = Outside(), Hints(), dict[object, Definition]()
    while True:
        outside.sizes.restart()
        hints.are_new = hints.are_stronger = False
        visitor = Visitor(legal_name(function.__name__), outside, hints, definitions)
        visitor.go_to(function.__code__.co_filename, function.__code__.co_firstlineno)
        with _blaming(visitor):
            args, keywords = outside.arguments(signature, arguments)
            solved, results = len(outside.sizes.solved), Results(visitor)
            try:
                value = visitor.inline(Captured(function, "f"), args, keywords, ())
                visitor.go_to(*visitor.returned_at)
                formula = results.formula(value)
            except (SdfgError, *_AS_IN_PYTHON):
                if hints.are_new:
                    continue
                if visitor.frames and visitor.aliases.place[1] in visitor.frame.definition.tasklet_lines:
                    raise DaceLanguage("a tasklet that Python cannot run") from None
                raise
            sizes = outside.sizes
            changed = {each for each in sizes.tables if visitor.aliases.writes[each]}
            is_weaker = hints.are_stronger and visitor.weakness_mattered
            if hints.are_new or is_weaker or len(sizes.solved) > solved or (changed and sizes.premises):
                sizes.written |= changed
                continue
            if conflict := visitor.aliases.conflict(visitor.given):
                visitor.go_to(*conflict[0])
                raise Unsupported(f"writing to an array that has a second name from {conflict[1]}")
            visitor.go_to(function.__code__.co_filename, function.__code__.co_firstlineno)
            check_premises(visitor)
            text = visitor.serialized().replace(FAULT, f"__return_{results.count}")
        faults = visitor.faults if FAULT in visitor.sdfg.arrays else None
        text = text.replace("__return_0", "__return") if results.count + (faults is not None) == 1 else text
        return text, Contract(outside.reads, sizes.guards, formula, faults, [sizes.text(x) for x in sizes.premises])


@contextmanager
def _blaming(visitor: Visitor) -> Iterator[None]:
    """Each error becomes one message with the user's line."""
    try:
        yield
    except DaceLanguage:
        raise
    except (SdfgError, RecursionError) as error:
        raise InvalidProgram(located(*visitor.aliases.place, str(error))) from None
    except Exception as error:
        kind = BadArgument if isinstance(error, _AS_IN_PYTHON) else InvalidProgram
        raise kind(located(*visitor.aliases.place, f"{type(error).__name__}: {error}")) from error
