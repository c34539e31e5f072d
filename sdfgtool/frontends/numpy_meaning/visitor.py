"""Calls, and the place in the user's source. Helpers are inlined, since DaCe's calls have another meaning."""

from __future__ import annotations

import ast
import inspect
import math
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import dace
import numpy as np
import sympy
from dace.frontend.python.common import StringLiteral

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.jit.captures import wrapped_attribute
from sdfgtool.frontends.numpy_meaning import integers, ufuncs
from sdfgtool.frontends.numpy_meaning.annotations import bind_annotations
from sdfgtool.frontends.numpy_meaning.expressions import DaceLanguage, Frame, Method
from sdfgtool.frontends.numpy_meaning.functions import FUNCTIONS, counted, dtype_of
from sdfgtool.frontends.numpy_meaning.graph import Action, Value, describe
from sdfgtool.frontends.numpy_meaning.kinds import NUMBERS
from sdfgtool.frontends.numpy_meaning.outside import Captured, Outside, as_python
from sdfgtool.frontends.numpy_meaning.prelude import PRELUDE, UFUNC_METHODS
from sdfgtool.frontends.numpy_meaning.source import RESULT, Definition, definition_of
from sdfgtool.frontends.numpy_meaning.statements import Iteration, Statements
from sdfgtool.frontends.numpy_meaning.variables import Hints, Variables, is_data

_DEEPEST_CALL = 24
_KNOWN = (
    *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Pass, ast.If, ast.For, ast.While, ast.Break),
    *(ast.Continue, ast.Raise, ast.Assert, ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple),
    *(ast.List, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call),
)
_WORDS = {
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), "a comprehension"),
    **dict.fromkeys((ast.FunctionDef, ast.Lambda), "defining a function inside another; define it outside"),
    **dict.fromkeys((ast.Import, ast.ImportFrom), "import inside a function"),
    ast.JoinedStr: "a formatted string",
    ast.NamedExpr: ":=",
}
_ON_CONSTANTS = (abs, bool, complex, float, int, max, min, pow, round)
_ON_TYPES = (np.dtype, np.finfo, np.iinfo, np.result_type, np.issubdtype)


class Visitor(Statements):
    def __init__(self, name: str, outside: Outside, hints: Hints, definitions: dict[object, Definition]) -> None:
        super().__init__(name, outside.sizes)
        self.outside, self.frames, self._hints, self._definitions = outside, [], hints, definitions
        self._named: tuple[ast.AST | None, str] = None, ""
        outside.declare_in(self)

    def visit(self, node: Any) -> Value:
        if isinstance(node, Action):
            return node.run()
        before = self.aliases.place, self.suggested_name
        if self.frame.function.path:
            self.go_to(self.frame.function.object.__code__.co_filename, node.lineno)
        if isinstance(node, ast.With | ast.FunctionDef) and "dace." in ast.unparse(node).partition(":\n")[0]:
            raise DaceLanguage("a tasklet or a map")
        if not isinstance(node, _KNOWN):
            raise Unsupported(_WORDS.get(type(node), type(node).__name__.lower()))
        self.suggested_name = self._named[1] if node is self._named[0] else "tmp"
        result = getattr(Visitor, f"visit_{type(node).__name__}")(self, node)
        self.go_to(*before[0])
        self.suggested_name = before[1]
        return result

    def go_to(self, file: str, line: int) -> None:
        if self.aliases.place != (file, line):
            self.aliases.place, self.current_lineinfo = (file, line), dace.DebugInfo(line, 0, line, 0, file)

    def named(self, target: ast.expr, value: ast.expr) -> Value:
        """The value, in a container that is named after its variable."""
        self._named = value, target.id if isinstance(target, ast.Name) else "tmp"
        return self.visit(value)

    def visit_Call(self, node: ast.Call) -> Value:
        callee, args, keywords = self.visit(node.func), self.items(node.args), dict[str, Value]()
        for each in node.keywords:
            value = self.visit(each.value)
            if not each.arg and not isinstance(value, dict):
                raise Unsupported(f"** on {describe(value)}")
            keywords |= {each.arg: value} if each.arg else value
        if isinstance(callee, Method):
            args, callee = [callee.owner, *args], callee.function
        if not isinstance(callee, Captured) or not callable(callee.object):
            raise TypeError(f"{ast.unparse(node.func)} is not a function")
        return self.call(callee, args, keywords, self.site(node), ast.unparse(node.func))

    def call(self, callee: Captured, args: list[Value], keywords: dict[str, Value], site: Any, name: str) -> Value:
        function = callee.object
        if isinstance(function, MethodType):
            owner, unbound = (self.outside.attribute(callee, each) for each in ("__self__", "__func__"))
            return self.call(unbound, [owner, *args], keywords, site, name)
        if isinstance(getattr(function, "__self__", None), np.ufunc) and function.__name__ in UFUNC_METHODS:
            owner = self.outside.attribute(callee, "__self__")
            return self.call(Captured(UFUNC_METHODS[function.__name__]), [owner, *args], keywords, site, name)
        if attribute := wrapped_attribute(function):
            return self.call(self.outside.attribute(callee, attribute), args, keywords, site, name)
        if (result := self._at_once(function, args, keywords)) is not None:
            return result
        is_listed = getattr(function, "__hash__", None) is not None
        if is_listed and function in PRELUDE:
            _require_fit(PRELUDE[function], name, args, keywords)
            return self.inline(Captured(PRELUDE[function]), args, keywords, site)
        if is_listed and (implementation := self._implementation(function)):
            _require_fit(implementation, name, [self, *args], keywords)
            return implementation(self, *args, **keywords)
        package = (getattr(function, "__module__", None) or "").partition(".")[0]
        if package == "dace":
            raise DaceLanguage(name)
        if not isinstance(function, FunctionType) or package in ("numpy", "scipy"):
            raise Unsupported(f"calling {name}")
        return self.inline(callee, args, keywords, site)

    def _at_once(self, function: Any, args: list[Value], keywords: dict[str, Value]) -> Value:
        """The result of a pure function of constants, or None."""
        if keywords:
            return None
        is_pure = (
            any(function is each for each in _ON_CONSTANTS) or getattr(function, "__module__", "") == math.__name__
        )
        if is_pure and all(isinstance(each, NUMBERS) for each in args):
            return function(*args)
        if function is float and [type(each) for each in args] == [StringLiteral]:
            return float(str(args[0]))
        if any(function is each for each in _ON_TYPES):
            plain = [ufuncs.sample(self, each) if is_data(each) else as_python(each) for each in args]
            return self.outside.capture(function(*plain), None, "")
        if function is isinstance and len(args) == 2 and getattr(args[1], "object", None) is tuple:
            return isinstance(args[0], tuple)
        return None

    def _implementation(self, function: Any) -> Callable[..., Value] | None:
        if function in FUNCTIONS:
            return FUNCTIONS[function]
        if isinstance(function, np.ufunc) and getattr(np, function.__name__, None) is function:
            return partial(_ufunc, function)
        if isinstance(function, dace.typeclass) or (isinstance(function, type) and issubclass(function, np.generic)):
            return lambda graph, value: FUNCTIONS[np.array](graph, value, Captured(dtype_of(Captured(function))))
        return _ITERATIONS.get(function)

    def inline(self, callee: Captured, args: list[Value], keywords: dict[str, Value], site: Any) -> Value:
        function, outside = callee.object, self.outside
        if len(self.frames) >= _DEEPEST_CALL:
            raise Unsupported(f"recursion, here of {function.__name__}")
        code = outside.attribute(callee, "__code__").object
        if code not in self._definitions:
            self._definitions[code] = definition_of(function)
        signature = inspect.signature(function, follow_wrapped=False)
        symbols = {
            name: keywords.pop(name)
            for name in list(keywords)
            if not self.frames and name not in signature.parameters and not code.co_flags & inspect.CO_VARKEYWORDS
        }
        values = dict(signature.bind(*args, **keywords).arguments)
        for at, (name, parameter) in enumerate(signature.parameters.items()):
            if name in values:
                continue
            if parameter.kind is parameter.KEYWORD_ONLY:
                values[name] = outside.item(outside.attribute(callee, "__kwdefaults__"), name)
            elif parameter.default is parameter.empty:
                values[name] = () if parameter.kind is parameter.VAR_POSITIONAL else {}
            else:
                values[name] = outside.attribute(callee, "__defaults__")[at - code.co_argcount]
        variables = Variables(self, self._hints, self.frame.variables if self.frames else None, values)
        self.frames.append(Frame(callee, self._definitions[code], variables, site, symbols))
        bind_annotations(self)
        self.run(self.frame.definition.body)
        return self.frames.pop().variables.values.get(RESULT)


def _require_fit(function: Callable[..., Any], name: str, args: list[Value], keywords: dict[str, Value]) -> None:
    try:
        inspect.signature(function).bind(*args, **keywords)
    except TypeError as error:
        raise Unsupported(f"{name} with these arguments ({error})") from None
    if fixed := keywords.keys() & getattr(function, "keywords", {}).keys():
        raise Unsupported(f"{name} with the argument {min(fixed)}")


def _ufunc(ufunc: Any, visitor: Visitor, /, *operands: Value, out: Value = None) -> Value:
    if len(operands) == ufunc.nin + 1:
        return ufuncs.apply(visitor, ufunc, *operands[:-1], out=operands[-1])
    return ufuncs.apply(visitor, ufunc, *operands, out=out)


def _enumerate(visitor: Visitor, items: Value, start: Value = 0) -> Value:
    if isinstance(items, tuple | list):
        return [(visitor.operate(ast.Add(), start, at), each) for at, each in enumerate(items)]
    over, first = visitor.from_zero(items), visitor.index(start)
    return Iteration(over.start, over.stop, over.step, lambda at: (integers.plain(first + at), over.item(at)))


def _zip(visitor: Visitor, *several: Value) -> Value:
    if all(isinstance(each, tuple | list) for each in several):
        return list(zip(*several, strict=False))
    parts = list(map(visitor.from_zero, several))
    stop = parts[0].stop
    for other in (each.stop for each in parts[1:]):
        if not visitor.sizes.are_equal(stop, other):
            stop = visitor.index(FUNCTIONS[min](visitor, stop, other))
    return Iteration(parts[0].start, stop, parts[0].step, lambda at: tuple(each.item(at) for each in parts))


def _reversed(visitor: Visitor, items: Value) -> Value:
    if isinstance(items, tuple | list):
        return list(reversed(items))
    over = visitor.iteration(items)
    over = over if over.step == 1 else visitor.from_zero(over)
    return Iteration(over.stop - 1, over.start - 1, sympy.Integer(-1), over.item)


_ITERATIONS: dict[object, Callable[..., Value]] = {
    range: lambda visitor, *ends: Iteration(*counted(visitor, *ends)),
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
    slice: lambda _, *ends: slice(*ends),
}
