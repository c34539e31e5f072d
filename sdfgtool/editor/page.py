"""The page, as one file that loads nothing else."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Mapping
from typing import Any, Literal

import jinja2

from sdfgtool.editor.assets import bundled, client_file, layout_library

_VIEWER_STYLES = ("drawing/graph.css", "viewing/page.css", "comparing/comparison.css")
_STYLES = {"viewer": _VIEWER_STYLES, "editor": (*_VIEWER_STYLES, "editing/editor.css")}


def as_json(data: Any) -> str:
    """orjson would stop at a depth that sixty nested branches reach."""
    return json.dumps(data, separators=(",", ":"))


def page_of(kind: Literal["viewer", "editor"], title: str, data: Mapping[str, Any]) -> bytes:
    """Only its own two scripts may run, and only the editor may talk, to its server alone."""
    library, script = layout_library(), bundled(f"{kind}.js")
    style = "".join(map(client_file, _STYLES[kind]))
    policy = f"default-src 'none'; img-src data:; script-src {_digest(library)} {_digest(script)}; "
    policy += f"style-src {_digest(style)}; base-uri 'none'; form-action 'none'"
    policy += "; connect-src 'self'" * (kind == "editor")
    inert = as_json(data).replace("<", "\\u003c")
    template = jinja2.Environment(autoescape=True, keep_trailing_newline=True).from_string(client_file("page.html.j2"))
    return template.render(title=title, policy=policy, style=style, data=inert, library=library, script=script).encode()


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
