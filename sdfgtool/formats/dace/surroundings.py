"""The C++ around a program: global code, state fields, and the code that runs once before and once after all calls."""

from __future__ import annotations

import re

from sdfgtool.formats.dace.cpp import code_of
from sdfgtool.formats.dace.grid_code import without_grid_code
from sdfgtool.formats.dace.shared import Shared
from sdfgtool.formats.document import Json

STATE = "__state_fields"  # Not `__state`, which in a file for DaCe would be DaCe's own.
_STATE = re.compile(r"\b__state\b")
# A process that ends without running destructors can call `sdfg_unload` itself.
_AT_UNLOAD = """static void (*__exit_code)();
static void __unload() { if (auto run = __exit_code) __exit_code = nullptr, run(); }
extern "C" void sdfg_unload() { __unload(); }
namespace { struct __at_unload { ~__at_unload() { __unload(); } }; }"""


def note_code(attributes: Json, shared: Shared) -> None:
    """Keeps that of an SDFG or a tasklet. Equal declarations count once, but all init and exit code runs."""
    for kind in ("global", "init", "exit"):
        for key in (f"{kind}_code", f"code_{kind}"):
            entry = attributes[key]
            is_single = type(entry.value) is str or "string_data" in entry.get(dict, {})
            for target, block in [("frame", entry)] if is_single else entry.items():
                if not (text := without_grid_code(code_of(block)[0], attributes)).strip():
                    continue
                if target == "cuda":
                    text = f"#if defined(__CUDACC__) || defined(__HIPCC__)\n{text}\n#endif"
                if kind == "global":
                    shared.code.setdefault(kind, {})[text] = text
                else:
                    shared.code.setdefault(key, {})[id(attributes.value), target] = text
    for declaration in attributes["state_fields"]:
        shared.code.setdefault("field", {})[declaration.get(str)] = declaration.get(str)


def with_own_state(text: str) -> str:
    return _STATE.sub(STATE, text)


def global_code(shared: Shared) -> str:
    texts = _texts(shared, "global")
    if fields := _texts(shared, "field"):
        texts.append(f"static struct {{ {' '.join(fields)} }} {STATE}[1];")
    return "\n".join([*texts, _AT_UNLOAD] if first_call_code(shared) else texts)


def first_call_code(shared: Shared) -> str:
    """Runs the init code on the first call only, and then has the exit code run when the library is unloaded."""
    first = [*_texts(shared, "init_code"), *(f"{{\n{text}\n}}" for text in _texts(shared, "code_init"))]
    last = [*(f"{{\n{text}\n}}" for text in _texts(shared, "code_exit")), *_texts(shared, "exit_code")]
    if not first and not last:
        return ""
    lines = "static const bool __once = [&] {", *first, "__exit_code = [] {", *last, "};", "return true;", "}();"
    return "\n".join((*lines, "static const __at_unload __last{};"))


def _texts(shared: Shared, kind: str) -> list[str]:
    return list(shared.code.get(kind, {}).values())
