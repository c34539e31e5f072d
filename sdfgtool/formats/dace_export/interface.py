"""Names and arguments as DaCe needs them."""

from __future__ import annotations

import keyword
import re
from dataclasses import replace

from sdfgtool.errors import Unsupported
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ARITY, Ref, rename
from sdfgtool.ir.nodes import Container, Program, Sequence
from sdfgtool.ir.rewriting import renamed
from sdfgtool.ir.tree import written

_CXX = """alignas alignof asm auto bool case catch char compl concept const constexpr decltype default delete do double
    enum explicit export extern false float friend goto inline int long mutable namespace new noexcept nullptr operator
    private protected public register requires short signed sizeof static struct switch template this throw true typedef
    typeid typename union unsigned using virtual void volatile xor bitand bitor dace math inf nan errno NULL"""
# What the generated code calls, and the words that SymPy or Python would take for functions of their own.
_FUNCTIONS = """py_floor py_mod int_floor int_ceil Min Max Mod Abs ceiling re im rf ff li Li Ei Si Ci ln oo zoo sign sum
    len iter next id dir ord chr bin hex any all input format hash open print repr sorted vars var arg root test limit
    diff shape degree div rem quo prod total trace det rank diag eye ones zeros plot series solve sift subsets flatten
    group take jn yn E1 LC LM LT FF GF QQ RR ZZ CC EX Eq Ne Lt Le Gt Ge Id Sum Line Point Order content factor term
    terms poly field ring roots expand collect cancel apart product partition prime sec csc cot frac rad deg gcd lcm
    comp use ordered residue sequence numer denom fraction per reshape minimum maximum tensor external transpose adjoint
    invert fft ifft integrate intervals reduced symbols evaluate centroid geometry eval exec globals locals divmod"""
_UNUSABLE = frozenset((*_CXX.split(), *keyword.kwlist))
_UNSAFE = frozenset((*_UNUSABLE, *_FUNCTIONS.split(), *ARITY, *DType.__members__))
_DECLARED_SYMBOLS = ("E", "I", "N", "O", "Q", "S", "beta", "gamma", "pi", "zeta")
_PLAIN = re.compile(r"(?!__state|__dace|__return)[A-Za-z_][A-Za-z0-9_]*")


def identifier(text: str) -> str:
    plain = re.sub(r"\W|^(?=\d)|^$", "_", text, flags=re.ASCII)
    return f"{plain}_" if plain in _UNUSABLE else plain


def is_misread(name: str) -> bool:
    """Whether DaCe would take it for something else in an expression."""
    return name in _UNSAFE


def is_result(name: str) -> bool:
    return name.startswith("__return")


def can_be_indexed(name: str, major: int) -> bool:
    """In a condition, DaCe 1 reads `A[i]` as a call, which fails for the names that it has declared to be symbols."""
    return not is_misread(name) and not is_result(name) and (major > 1 or name not in _DECLARED_SYMBOLS)


def with_plain_names(program: Program) -> Program:
    """For the transients only."""
    draft, body = Draft(program), program.body
    for name in program.containers:
        if name not in program.arguments and (is_misread(name) or not _PLAIN.fullmatch(name)):
            body = moved(name, identifier(f"{identifier(name).strip('_')}_v"), body, draft)[0]
            del draft.containers[name]
    return draft.finish(body)


def with_dace_arguments(program: Program) -> Program:
    """They keep their names, so that a call stays the same. Each array gets a full shape."""
    draft, body = Draft(program), program.body
    for name in program.arguments:
        if identifier(name) != name:
            raise Unsupported(f"an argument named {name} in a DaCe file")
        # DaCe's scalar arguments are constant.
        is_number = not program.containers[name].shape and program.containers[name].opaque != "function"
        if is_number and (name in written(program.body) or is_misread(name)):
            body, copy = moved(name, f"{name}_copy", body, draft)
            body = replace(body, children=(draft.assignment(Ref(copy), Ref(name)), *body.children))
    for name, container in list(draft.containers.items()):
        if container.shape and container.shape[0] is None:
            # No generated code reads this symbol, so DaCe does not ask the caller for it.
            extent = draft.free_name(f"{name.strip('_')}_extent")
            draft.containers[extent] = Container(extent, DType.int64, is_extent=True)
            draft.containers[name] = replace(container, shape=(Ref(extent), *container.shape[1:]))
            draft.base = replace(draft.base, arguments=(*draft.base.arguments, extent))
    return draft.finish(body)


def moved(old: str, wanted: str, body: Sequence, draft: Draft) -> tuple[Sequence, str]:
    new = draft.free_name(wanted)
    draft.containers[new] = replace(draft.containers[old], name=new, is_extent=False)
    for name, container in draft.containers.items():
        if container.shape and name not in draft.base.arguments:
            draft.containers[name] = container.with_layout(lambda expr: rename(expr, old, new))
    return renamed(body, old, new, draft), new
