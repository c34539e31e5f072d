"""Calls, and the place in the user's source. Helpers are inlined, since DaCe's calls have another meaning."""

from __future__ import annotations

import ast
import inspect
import itertools
import math
import re
from collections.abc import Callable, Hashable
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
from sdfgtool.frontends.numpy_meaning.expressions import DaceLanguage, Frame, Grid, Iteration, Method
from sdfgtool.frontends.numpy_meaning.functions import FUNCTIONS, converted, counted, dtype_of
from sdfgtool.frontends.numpy_meaning.graph import Action, Value, describe
from sdfgtool.frontends.numpy_meaning.kinds import NUMBERS
from sdfgtool.frontends.numpy_meaning.outside import Captured, Outside, as_python, is_foreign
from sdfgtool.frontends.numpy_meaning.prelude import METHODS, PRELUDE, only_if
from sdfgtool.frontends.numpy_meaning.shapes import require_equal
from sdfgtool.frontends.numpy_meaning.source import RESULT, Definition, definition_of
from sdfgtool.frontends.numpy_meaning.statements import Statements
from sdfgtool.frontends.numpy_meaning.variables import Hints, Variables, is_data, leaves

Keywords = dict[str, Value]
_DEEPEST_CALL = 24
_KNOWN = (
    *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Pass, ast.If, ast.For, ast.While, ast.Break),
    *(ast.Continue, ast.Raise, ast.Assert, ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple),
    *(ast.List, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call),
    *(ast.ListComp, ast.NamedExpr),
)
_WORDS = {
    **dict.fromkeys((ast.Dict, ast.DictComp, ast.Set, ast.SetComp), "making a dict or a set"),
    **dict.fromkeys((ast.FunctionDef, ast.Lambda), "defining a function inside another; define it outside"),
    **dict.fromkeys((ast.Import, ast.ImportFrom), "import inside a function"),
    ast.GeneratorExp: "a generator here; use a list",
    ast.JoinedStr: "a formatted string",
}
_ON_CONSTANTS = (abs, bool, complex, float, int, max, min, pow, round)
_ON_TYPES = (np.dtype, np.finfo, np.iinfo, np.result_type, np.issubdtype)
_ON_LISTS = (np.sum, np.prod, np.max, np.min, np.any, np.all, np.mean, np.linalg.norm)


class Visitor(Statements):
    def __init__(self, name: str, outside: Outside, hints: Hints, definitions: dict[object, Definition]) -> None:
        super().__init__(name, outside.sizes)
        self.outside, self.frames, self.hints, self._definitions = outside, [], hints, definitions
        self._named: tuple[ast.AST | None, str] = None, ""
        self.short_loops = {}
        outside.declare_in(self)

    def visit(self, node: Any) -> Value:
        if isinstance(node, Action):
            return node.run()
        before = self.aliases.place, self.suggested_name
        if self.frame.function.path:
            self.go_to(self.frame.function.object.__code__.co_filename, node.lineno)
        if isinstance(node, ast.With | ast.FunctionDef) and "dace." in ast.unparse(node).partition(":\n")[0]:
            raise DaceLanguage(re.findall(r"dace\.\w*", ast.unparse(node))[0])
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
        if isinstance(node.func, ast.Lambda):  # As where a tasklet resolves conflicts.
            names, args = [each.arg for each in node.func.args.args], self.items(node.args)
            with self.frame.variables.path():
                self.frame.variables.values |= zip(names, args, strict=True)
                return self.visit(node.func.body)
        if (name := ast.unparse(node.func)) in ("dace.reduce", "dace.elementwise"):
            raise DaceLanguage(name)
        callee, args, keywords = self.visit(node.func), self.items(node.args), dict[str, Value]()
        for each in node.keywords:
            value = self.visit(each.value)
            if not each.arg and not isinstance(value, dict):
                raise Unsupported(f"** on {describe(value)}")
            keywords |= {each.arg: value} if each.arg else value
        if isinstance(callee, Method):
            args, callee = [callee.owner, *args], callee.function
        if not isinstance(callee, Captured) or not callable(callee.object):
            raise TypeError(f"{name} is not a function")
        return self.call(callee, args, keywords, self.site(node), name)

    def call(self, callee: Captured, args: list[Value], keywords: Keywords, site: Any, name: str) -> Value:
        function = callee.object
        if isinstance(function, MethodType):
            owner, unbound = (self.outside.attribute(callee, each) for each in ("__self__", "__func__"))
            return self.call(unbound, [owner, *args], keywords, site, name)
        if isinstance(getattr(function, "__self__", None), np.ufunc) and f"ufunc.{function.__name__}" in METHODS:
            method, owner = Captured(METHODS[f"ufunc.{function.__name__}"]), self.outside.attribute(callee, "__self__")
            return self.call(method, [owner, *args], keywords, site, name)
        if attribute := wrapped_attribute(function):
            is_bound = getattr(function, "methodobj", None) is not None  # As from `@dace.method`.
            args = [self.outside.attribute(callee, "methodobj"), *args] if is_bound else args
            return self.call(self.outside.attribute(callee, attribute), args, keywords, site, name)
        if isinstance(function, partial):
            inner, first, named = (self.outside.attribute(callee, each) for each in ("func", "args", "keywords"))
            keywords = {key: self.outside.item(named, key) for key in function.keywords} | keywords
            return self.call(inner, [*first, *args], keywords, site, name)
        if (result := self._at_once(function, args, keywords)) is not None:
            return result
        if isinstance(function, Hashable) and (function in PRELUDE or function in METHODS.values()):
            return self._call_known(function, PRELUDE.get(function, function), args, keywords, name, site)
        if isinstance(function, Hashable) and (implementation := self._implementation(function)):
            return self._call_known(function, partial(implementation, self), args, keywords, name, site)
        if (getattr(function, "__module__", None) or "").partition(".")[0] == "dace":
            raise DaceLanguage(name)
        if not is_foreign(function) and isinstance(type(function).__call__, FunctionType):
            return self.call(self.outside.attribute(callee, "__call__"), args, keywords, site, name)
        if not isinstance(function, FunctionType) or is_foreign(function):
            raise Unsupported(f"calling {name}")
        return self.inline(callee, args, keywords, site)

    def _call_known(
        self, function: Any, own: Any, args: list[Value], keywords: Keywords, name: str, site: Any
    ) -> Value:
        """`own` is from the prelude, or a partial. Some keywords mean the same to all of NumPy's functions."""
        is_ufunc = isinstance(function, np.ufunc)
        keywords = {key: each for key, each in keywords.items() if (key, str(each)) != ("order", "C")}
        out = None if is_ufunc and "out" in inspect.signature(own).parameters else keywords.pop("out", None)
        args = list(map(self.as_array, args)) if is_ufunc else args
        args = [self.as_array(args[0]), *args[1:]] if args and function in _ON_LISTS else args
        try:
            inspect.signature(own).bind(*args, **keywords)
        except TypeError as error:
            raise Unsupported(f"{name} with these arguments ({error})") from None
        if fixed := keywords.keys() & getattr(own, "keywords", {}).keys():
            raise Unsupported(f"{name} with the argument {min(fixed)}")
        result = (
            own(*args, **keywords) if isinstance(own, partial) else self.inline(Captured(own), args, keywords, site)
        )
        if out is None:
            return result
        if self.kind(out).dtype != (dtype := self.kind(result).dtype):
            raise Unsupported(f"{name} with an `out` that is not of the type {dtype}")
        require_equal(self, self.shape(out), self.shape(result))
        return ufuncs.into(self, out, dtype, "{0}", [result], [dtype])

    def _at_once(self, function: Any, args: list[Value], keywords: Keywords) -> Value:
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
        if function is isinstance and len(args) == 2 and getattr(args[1], "object", None) in (tuple, list):
            return isinstance(args[0], args[1].object)
        return None

    def _implementation(self, function: Any) -> Callable[..., Value] | None:
        if function in FUNCTIONS:
            return FUNCTIONS[function]
        if isinstance(function, np.ufunc) and getattr(np, function.__name__, None) is function:
            return partial(_ufunc, function)
        if isinstance(function, dace.typeclass) or (isinstance(function, type) and issubclass(function, np.generic)):
            return lambda graph, value: FUNCTIONS[np.array](graph, value, Captured(function))
        return _OF_THE_LANGUAGE.get(function)

    def inline(self, callee: Captured, args: list[Value], keywords: Keywords, site: Any) -> Value:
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
        variables = Variables(self, self.hints, self.frame.variables if self.frames else None, values)
        self.frames.append(Frame(callee, self._definitions[code], variables, site, symbols))
        bind_annotations(self)
        self.run(self.frame.definition.body)
        return self.frames.pop().variables.values.get(RESULT)


def _ufunc(
    ufunc: Any, graph: Visitor, /, *args: Value, out: Value = None, where: Value = True, dtype: Value = None
) -> Value:
    operands, out = (args[:-1], args[-1]) if len(args) == ufunc.nin + 1 else (args, out)
    if dtype is not None:
        if ufunc(*(ufuncs.sample(graph, each) for each in operands), dtype=dtype_of(dtype)).dtype == bool:
            raise Unsupported(f"{ufunc.__name__} with the dtype bool")
        operands = tuple(converted(graph, each, dtype_of(dtype)) for each in operands)
    if where is True:
        return ufuncs.apply(graph, ufunc, *operands, out=out)
    if out is None:
        raise Unsupported("`where` without `out`")
    result = ufuncs.apply(graph, ufunc, *operands, out=graph.copied(out))
    chosen = ufuncs.select(graph, own := graph.kind(out), "{1} if {0} else {2}", where, result, out, conditions=1)
    return ufuncs.into(graph, out, own.dtype, "{0}", [chosen], [own.dtype])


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


def _only_if(_: Visitor, condition: Value, what: Value) -> None:
    if condition is not True:
        raise Unsupported(str(what))


_OF_THE_LANGUAGE: dict[object, Callable[..., Value]] = {
    only_if: _only_if,
    range: lambda visitor, *ends: Iteration(*counted(visitor, *ends)),
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
    np.ndindex: lambda visitor, *shape: Grid([Iteration(*counted(visitor, each)) for _, each in leaves((), shape)]),
    itertools.product: lambda visitor, *axes: Grid(list(map(visitor.iteration, axes))),
    tuple: lambda visitor, items: tuple(visitor.unpacked(items)),
    list: lambda visitor, items: visitor.unpacked(items),
    **dict.fromkeys((dace.unroll, dace.nounroll, dace.inline), lambda _, same: same),
    slice: lambda _, *ends: slice(*ends),
}
