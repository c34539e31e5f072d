"""Lays a printed program out as one source file, or as units that are compiled side by side and cached apart.

A unit's text depends on nothing outside it. It has no comments, its variables are numbered in the order in which they
appear, and it calls other units by aliases of its own, which the linker resolves.
"""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from dataclasses import dataclass

from sdfgtool.backends.cpu.helpers import DECLARATIONS, Helpers
from sdfgtool.backends.cpu.printer import PrintedFunction
from sdfgtool.backends.cpu.solvers import fourier_definitions, fourier_kinds
from sdfgtool.backends.cxx.source import template
from sdfgtool.backends.interface import Split, Unit

MARK = "\x01"  # Before the name of each variable, so that none is mistaken for a word of the helpers.
_OWN = "\x02"  # Stands for a unit's symbol, which is derived from its text.
_HIDDEN = '__attribute__((visibility("hidden")))'
_ACROSS_UNITS, _ONCE = f'extern "C" {_HIDDEN}', f"#define SDFG_ONCE {_HIDDEN}\n"
_NO_EXPORTS, _ONLY_NAMED_EXPORTS = "-fvisibility=hidden", "-fvisibility-inlines-hidden"
# The helpers' time goes into atomic operations, system calls and BLAS, so -O3 would only slow the build.
_RUN_TIME_FLAGS = ("-O1", _NO_EXPORTS)
_BLAS = ("blas_access", "blas", "complex_blas", "lapack")
# Each object can have a copy of these. The others hold state, so what needs them stays with the entry points.
_STATELESS = {*DECLARATIONS, *_BLAS, "calls", "zeroed", "streams", "atomics", "lanes", "fourier"}
# Sizes count the mentions of variables. The shortest unit takes twice as long to compile as an empty one to start.
_SHORTEST_UNIT, _RUN_TIME, _SLOW_HEADER = 600, 300, 2000


@dataclass(frozen=True)
class PrintedProgram:
    """In the order of the file. `functions` and `entry_points` have marks, and a function follows those it calls."""

    helpers: Helpers
    probes: tuple[str, ...]
    tasklet_declarations: tuple[str, ...]
    entry_points: str
    functions: tuple[PrintedFunction, ...]
    user_code: tuple[str, ...]

    def whole(self, is_sanitized: bool) -> str:
        helpers = self.helpers.text({"memory": ("cpu/sanitized_memory",)} if is_sanitized else {}, self.probes)
        declarations = [*self.tasklet_declarations, *(f"{function.head()};" for function in self.functions)]
        own = _joined("\n".join(declarations), self.entry_points, *(each.definition() for each in self.functions))
        return _joined(helpers, own.replace(MARK, ""), fourier_definitions(fourier_kinds(own)), *self.user_code)

    def split(self) -> Split:
        return _Splitting(self).split()


class _Splitting:
    def __init__(self, program: PrintedProgram) -> None:
        self.program = program
        self.functions = {function.name: function for function in program.functions}
        self.symbols: dict[str, str] = {}  # Of the functions that are called from another unit.
        self.units: dict[tuple[str, ...], tuple[str, Unit]] = {}  # By their text and the symbols that they call.
        self.aliases: dict[str, str] = {}
        self._twins: Counter[str] = Counter()

    def split(self) -> Split:
        program, entry_points = self.program, self.program.entry_points
        self.move_out_callees(entry_points)
        text, callees = self.renamed(entry_points, [])
        helpers = program.helpers.narrowed(program.helpers.features, _words(text))
        head, tasklets = _head(helpers, program.probes), "\n".join(program.tasklet_declarations)
        source = _joined(head, tasklets, self.bound(text, "SDFG_entry", callees), *program.user_code)
        main = Unit(source, (_ONLY_NAMED_EXPORTS,), self.size(entry_points) + _SLOW_HEADER * bool(program.user_code))
        # These come first, so that they are set up before the user's global objects, and taken down after them.
        run_time = [_run_time_unit(name) for name in DECLARATIONS if name in helpers.all_features()]
        statements = _joined(entry_points, *(each.body for each in program.functions))
        if "blas" in helpers.features:
            run_time.append(_blas_unit(helpers, statements))
        run_time += map(_fourier_unit, fourier_kinds(statements))
        return Split((*run_time, main, *(unit for _, unit in self.units.values())), self.aliases)

    def called(self, text: str) -> list[PrintedFunction]:
        return [self.functions[name] for name in re.findall(r"SDFG_\w+(?=\()", text) if name in self.functions]

    def inside(self, text: str) -> list[PrintedFunction]:
        """The functions that share a unit with this text, each after those that it calls."""
        own = (function for function in self.called(text) if function.name not in self.symbols)
        return [each for function in own for each in (*self.inside(function.body), function)]

    def size(self, text: str) -> int:
        return text.count(MARK) + sum(each.body.count(MARK) for each in self.inside(text))

    def move_out_callees(self, text: str) -> None:
        """A long function gets a unit of its own. Short ones share one, and the last few stay with their caller."""
        short: list[PrintedFunction] = []
        for function in self.called(text):
            self.move_out_callees(function.body)
            if not self.can_move(function):
                continue
            if self.size(function.body) >= _SHORTEST_UNIT:
                self.add_unit([function])
                continue
            short.append(function)
            if sum(self.size(each.body) for each in short) >= _SHORTEST_UNIT:
                self.add_unit(short)
                short = []

    def can_move(self, function: PrintedFunction) -> bool:
        """A tile stays too, since it gains from what the compiler knows of its caller."""
        members = [function, *self.inside(function.body)]
        is_stateless = all(each.features <= _STATELESS and "sdfg::timers::" not in each.body for each in members)
        return is_stateless and not function.name.startswith("SDFG_tile")

    def add_unit(self, heads: list[PrintedFunction]) -> None:
        own = _joined(*(each.definition(_ACROSS_UNITS) for each in heads))
        bodies = _joined(*(each.body for each in heads))
        features = {feature for each in (*heads, *self.inside(bodies)) for feature in each.features}
        text, callees = self.renamed(own, heads)
        source = _joined(_head(self.program.helpers.narrowed(features, _words(text))), text)
        if (source, *callees) not in self.units:
            self._twins[source] += 1
            symbol = "SDFG_" + hashlib.sha256(f"{self._twins[source]} {source}".encode()).hexdigest()[:16]
            unit = Unit(self.bound(source, symbol, callees), (_NO_EXPORTS,), self.size(bodies))
            self.units[source, *callees] = symbol, unit
        symbol = self.units[source, *callees][0]
        self.symbols |= {each.name: f"{symbol}_{_stem(each)}{at}" for at, each in enumerate(heads)}

    def renamed(self, own: str, heads: list[PrintedFunction]) -> tuple[str, list[str]]:
        """The text of a unit whose `own` code defines the heads, and the symbols that it calls in other units."""
        members = self.inside(_joined(*(each.body for each in heads)) or own)
        definitions = _joined(*(each.definition() for each in members), own)
        others = [each for each in self.called(definitions) if each.name in self.symbols]
        names = {each.name: f"{_OWN}_{_stem(each)}{at}" for at, each in enumerate(heads)}
        names |= {each.name: f"SDFG_{_stem(each)}{at}" for at, each in enumerate(members)}
        names |= {each.name: f"{_OWN}_callee_{at}" for at, each in enumerate(others)}

        def new_name(found: re.Match[str]) -> str:
            word = found[0]
            return names.setdefault(word, f"x{len(names)}") if word[0] == MARK else names.get(word, word)

        text = _joined("\n".join(f"{each.head(_ACROSS_UNITS)};" for each in others), definitions)
        text = re.sub(r"\n +//.*|  // .*", "", text)
        return re.sub(rf"{MARK}\w+|SDFG_\w+", new_name, text), [self.symbols[each.name] for each in others]

    def bound(self, text: str, symbol: str, callees: list[str]) -> str:
        self.aliases |= {f"{symbol}_callee_{at}": callee for at, callee in enumerate(callees)}
        return text.replace(_OWN, symbol)


def _stem(function: PrintedFunction) -> str:
    return function.name.removeprefix("SDFG_").rstrip("0123456789")


def _head(helpers: Helpers, probes: tuple[str, ...] = ()) -> str:
    calls = [template("cpu/blas_calls.hpp.j2", definitions=None)] if "blas" in helpers.features else []
    return _ONCE + helpers.text(DECLARATIONS | dict.fromkeys(_BLAS, ()), (*calls, *probes))


def _run_time_unit(feature: str) -> Unit:
    places = ["cpu/buffer.hpp"] * (feature == "stacks") + [f"cpu/{feature}.hpp"]
    return Unit(_joined("#include <stdint.h>", _ONCE, *map(template, places)), _RUN_TIME_FLAGS, _RUN_TIME)


def _blas_unit(helpers: Helpers, text: str) -> Unit:
    """With the routines that the text calls, for the types that it names."""
    routines = sorted(set(re.findall(r"sdfg::(gemm|cholesky|solve|getr[fsi]|potrf)<(\w+)>", text)))
    needed = helpers.narrowed({*helpers.features & {*_BLAS}, *DECLARATIONS}, words=set())
    source = _ONCE + needed.text(DECLARATIONS, (template("cpu/blas_calls.hpp.j2", definitions=routines),))
    return Unit(source, _RUN_TIME_FLAGS, _SLOW_HEADER)


def _fourier_unit(kind: tuple[str, str]) -> Unit:
    declarations = map(template, ("cpu/buffer.hpp", "cpu/fourier.hpp"))
    source = _joined("#include <stdint.h>", _ONCE, *declarations, fourier_definitions([kind]))
    return Unit(source, (_NO_EXPORTS,), 10 * _SLOW_HEADER)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _joined(*blocks: str) -> str:
    return "\n".join(block if block.endswith("\n") else block + "\n" for block in blocks if block)
