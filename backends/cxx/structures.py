"""The C function that takes structures, tables and null pointers as DaCe's does, and hands their members on."""

from __future__ import annotations

import hashlib
import re

from sdfgtool.backends.cxx.names import BUILT_IN, IN_HEADER, c_type, identifier
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.ir.algebra import product
from sdfgtool.ir.c_layout import route_in_c
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.layout import row_major, span
from sdfgtool.ir.nodes import Container, Parameter, Program
from sdfgtool.ir.parameters import (
    GIVEN,
    ROWS,
    STEP,
    VOID,
    boundless,
    is_hidden_size,
    leaves,
    optional_arrays,
    parameters_of,
    sizes_in_use,
    struct_types,
    tabled,
    unpacked,
)
from sdfgtool.ir.spelling import spell, spell_all
from sdfgtool.ir.tree import written

UNPACKED, MISALIGNED = "_unpacked", 7
_FOR_MESSAGES = (("const char*", "failure"), ("double", "waited"))
_BLOCK = """\
struct Block {
  void* memory = nullptr;
  ~Block() { __builtin_free(memory); }
  bool take(int64_t count, int size) { return (memory = __builtin_calloc(count > 0 ? count : 1, size)); }
};"""


def is_packed(program: Program) -> bool:
    return bool(program.parameters or unpacked(program))


def c_parameters(program: Program) -> list[Parameter]:
    """With any size that the declarations leave open, but that the code has come to need."""
    needed = sizes_in_use(program) if is_packed(program) else frozenset()
    sizes = (name for name in unpacked(program) if is_hidden_size(name) and not name.endswith(STEP) and name in needed)
    return [*parameters_of(program), *map(Parameter, sizes)]


def _own_name(name: str) -> str:
    """Members keep leading underscores, as DaCe's do."""
    return name if re.fullmatch(r"\w+", name, re.ASCII) and identifier(name) == name.lstrip("_") else identifier(name)


def type_in_c(part: Parameter) -> str:
    dtype = DType.__members__.get(part.type)
    target = IN_HEADER.get(dtype) or c_type(dtype) if dtype else VOID if not part.members else None
    return (target or f"struct {_own_name(part.type)}") + "*" * len(part.pointers)


def struct_definitions(program: Program) -> list[str]:
    """The headers of several programs can define the same ones."""
    lines = []
    for name, members in struct_types(program.parameters).items():
        own = [
            f"  {type_in_c(each)} {_own_name(each.name)}{f'[{each.length}]' * bool(each.length)};" for each in members
        ]
        guard = f"SDFG_STRUCT_{identifier(name)}_{hashlib.sha256(''.join(own).encode()).hexdigest()[:8]}"
        lines += [f"#ifndef {guard}", f"#define {guard}", f"struct {_own_name(name)} {{", *own, "};", "#endif", ""]
    return lines


class Unpacking:
    """The `printer` has printed the program with row offsets."""

    def __init__(self, program: Program, printer: StatementPrinter) -> None:
        self.program, self.printer, self.names = program, printer, printer.names
        self.parts = c_parameters(program)
        self.compound = {
            each.name: self.names.fresh(each.name + "_table" * (each.name in program.containers))
            for each in self.parts
            if each.type
        }

    def parameters(self, for_header: bool) -> list[str]:
        printer, changed, types = self.printer, written(self.program.body), IN_HEADER if for_header else BUILT_IN
        return [
            f"{type_in_c(each)} {self.compound[each.name]}"
            if each.type
            else printer.parameter(each.name, changed, "", types)
            for each in self.parts
        ]

    def remarks(self) -> list[str]:
        """For the header."""
        program, found = self.program, []
        for name in (name for name in program.arguments if program.containers[name].shape):
            array = program.containers[name]
            rank = len(tabled(program).get(name, ()))
            shape = ", ".join(spell(extent) if extent else "?" for extent in array.shape)
            is_plain = array.strides[rank:] == row_major(array.shape[rank:])
            order = "row-major" if is_plain else f"strides ({spell_all(array.strides[rank:])})"
            rows = f", of which the first {rank} index tables of pointers" * bool(rank)
            found.append(
                f"{name}: shape ({shape}){rows}, {order}{'; may be null' * (name in optional_arrays(program))}"
            )
        if tabled(program):
            found.append(f"It returns {MISALIGNED} if the rows of a table are not aligned to their element size.")
        return found

    def function(self, entry: str, has_messages: bool) -> str:
        """Ahead of the function that it calls."""
        flat, containers = self.printer, self.program.containers
        given = {each.name for each in self.parts if not each.type}
        hidden = [containers[name] for name in unpacked(self.program) if name not in given]
        body = [
            line for each in hidden if not each.shape and not each.name.endswith(GIVEN) for line in self._number(each)
        ]
        body += [line for each in hidden if each.shape for line in self._array(each)]
        body += [line for name in optional_arrays(self.program) for line in self._stand_in(containers[name])]
        lines = [
            f'extern "C" int {entry}{UNPACKED}({", ".join(flat.parameters())});',
            *[f'extern "C" const bool {entry}{UNPACKED}_takes_rows = true;'] * bool(tabled(self.program)),
            *(_forwarded(entry, *each) for each in _FOR_MESSAGES if has_messages),
            "namespace sdfg_caller {",
            *struct_definitions(self.program),
            _BLOCK,
            f'extern "C" int {entry}({", ".join(self.parameters(False))}) {{',
            *(f"  {line}" for line in body),
            f"  return {entry}{UNPACKED}({', '.join(self.names[name] for name in flat.program.arguments)});",
            "}",
            "}",
        ]
        return "\n".join(lines) + "\n\n"

    def _route(self, name: str, row: str = "") -> list[str]:
        leaf, lengths = leaves(self.program)[name], tabled(self.program).get(name, ())
        return route_in_c(
            leaf, self.compound[leaf.path[0].name], "SDFG_at", row, [*map(self.printer.expr.index, lengths)]
        )

    def _type(self, container: Container) -> str:
        return BUILT_IN.get(container.dtype) or c_type(container.dtype)

    def _number(self, scalar: Container) -> list[str]:
        name, kind = self.names[scalar.name], self._type(scalar)
        if scalar.name not in leaves(self.program):
            return [f"const int64_t {name} = {boundless(scalar.dtype)};"]
        reading = f"if (SDFG_at) __builtin_memcpy(&{name}, SDFG_at, sizeof {name});"
        return [f"{kind} {name} = {{}};", *_braced("", [*self._route(scalar.name), reading])]

    def _array(self, array: Container) -> list[str]:
        name, kind, size = self.names[array.name], self._type(array), array.dtype.size
        if not (lengths := tabled(self.program).get(array.name)):
            return [f"{kind}* {name};", *_braced("", [*self._route(array.name), f"{name} = ({kind}*)SDFG_at;"])]
        rows, block = self.names[array.name + ROWS], self.names.fresh(f"{array.name}_block")
        count = self.printer.expr.index(product(lengths).expr())
        finding = [
            *self._route(array.name, "SDFG_row"),
            f"if (!{name}) {name} = ({kind}*)SDFG_at;",
            f"if (SDFG_at && ((intptr_t)SDFG_at - (intptr_t){name}) % {size}) return {MISALIGNED};",
            f"{rows}[SDFG_row] = (intptr_t)SDFG_at;",
        ]
        each_row = f"for (int64_t SDFG_row = 0; SDFG_row < {count}; ++SDFG_row)"
        return [
            f"Block {block};",
            f"if (!{block}.take({count}, 8)) return 1;",
            f"int64_t* const {rows} = (int64_t*){block}.memory;",
            f"{kind}* {name} = nullptr;",
            *_braced(f"{each_row} ", finding),
            f"{each_row} {rows}[SDFG_row] = ({rows}[SDFG_row] - (intptr_t){name}) / {size};",
        ]

    def _stand_in(self, array: Container) -> list[str]:
        """A step may load an element that is in bounds ahead of the test that guards it."""
        name, block, elements = self.names[array.name], self.names.fresh(f"{array.name}_block"), span(array)
        is_sized = elements and not any(map(is_hidden_size, array.layout_names))
        count = self.printer.expr.index(elements.expr()) if elements and is_sized else "1"
        return [
            f"const bool {self.names[array.name + GIVEN]} = {name};",
            f"Block {block};",
            f"if (!{name} && !{block}.take({count}, {array.dtype.size})) return 1;",
            f"if (!{name}) {name} = ({self._type(array)}*){block}.memory;",
        ]


def _forwarded(entry: str, kind: str, name: str) -> str:
    own = f"{entry}{UNPACKED}_{name}()"
    return f'extern "C" {kind} {own};\nextern "C" {kind} {entry}_{name}() {{ return {own}; }}'


def _braced(head: str, lines: list[str]) -> list[str]:
    return [head + "{", *(f"  {line}" for line in lines), "}"]
