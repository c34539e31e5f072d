import json
import sys
from xml.etree import ElementTree

import pytest

import sdfgtool
from sdfgtool import SdfgError
from support import EXAMPLES


@pytest.mark.parametrize("name", ["dace2.sdfg", "docc.json"])
def test_parsed_json_is_read_as_its_file(name):
    file = EXAMPLES / "atax" / name
    assert sdfgtool.load(json.loads(file.read_text())) == sdfgtool.load(file)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"type": "other"}, "<JSON>: .*not a DaCe, docc or sdfgtool program"),
        ({"type": {1, 2}}, "this is not parsed JSON"),
        (len, "expected a path, found builtin_function_or_method; .* a docc graph"),
    ],
)
def test_other_objects_are_refused(source, message):
    with pytest.raises(SdfgError, match=message):
        sdfgtool.load(source)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "dace", None)
    with pytest.raises(SdfgError, match=r"to_dace needs the package dace, .*\[dace\]") as caught:
        sdfgtool.loads("def f(A: float64[1]):\n    A[0] = 1").to_dace()
    assert caught.value.status == 3


def test_a_notebook_gets_the_graph():
    program = sdfgtool.loads("def f(A: float64[N]):\n    for i in range(N):\n        A[i] = A[i] < 1")
    picture = ElementTree.fromstring(program._repr_svg_())
    assert picture.tag.endswith("svg") and "for i in range(N)" in "".join(picture.itertext())
