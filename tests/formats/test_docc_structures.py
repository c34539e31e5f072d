"""docc's structures, global variables and returned values."""

from types import SimpleNamespace

import numpy as np
import pytest
from formats.docc_files import ASSIGN, DOUBLE, FP_ADD, INT64, POINTER, array, document, load, loop, operation, tasklet

from sdfgtool.errors import InvalidProgram
from sdfgtool.formats import files
from sdfgtool.runtime.executable import executable_for
from support import run

DOMAIN = {"type": "pointer", "pointee_type": {"type": "structure", "name": "Domain"}}
SLOT = {"type": "pointer", "pointee_type": POINTER}


def pointing(name, way, source, indices, base_type):
    ends = [{"type": "access_node", "data": data} for data in (source, name)]
    edge = {"src": ends[0], "src_conn": "void", "dst": ends[1], "dst_conn": way, "subset": indices}
    return {"type": "block", "dataflow": {"nodes": ends, "edges": [edge | {"base_type": base_type}]}}


def adding(target, left, right):
    node = {"type": "tasklet", "code": FP_ADD, "inputs": ["a", "b"], "output": "out"}
    return operation(node, [("a", *left), ("b", *right)], ("out", *target))


def with_domain(content, *members):
    return content | {"structures": [{"name": "Domain", "is_packed": False, "members": list(members)}]}


def test_an_objects_attributes_are_the_members_in_the_order_of_their_names():
    body = (
        pointing("slot", "ref", "d", ["0", "2"], DOMAIN),
        pointing("x", "deref", "slot", ["0"], SLOT),
        loop("i", "0", "i < 3", "i + 1", adding(("x[i]",), ("x[i]",), ("d[0, 0]", DOMAIN))),
        adding(("d[0, 0]", DOMAIN), ("x[0]",), ("d[0, 1]", DOMAIN)),
    )
    content = document({"d": DOMAIN}, {"slot": SLOT, "x": POINTER, "i": INT64}, *body)
    program = files.read(files.write(load(with_domain(content, DOUBLE, INT64, POINTER)), "text"), "text")
    executable_for(program, "interpret")(domain := SimpleNamespace(x=np.arange(3.0), n=10, dt=0.5, _hidden=1))
    assert (domain.x.tolist(), domain.dt) == ([0.5, 1.5, 2.5], 10.5)


def test_an_array_of_structures_is_used_in_place():
    body = loop("i", "0", "i < 2", "i + 1", adding(("d[i, 1, 1]", DOMAIN), ("d[i, 0]", DOMAIN), ("d[i, 1, 0]", DOMAIN)))
    program = load(with_domain(document({"d": DOMAIN}, {"i": INT64}, body), INT64, array(2)))
    points = np.array([(1, (2, 0)), (3, (4, 0))], [("n", "i8"), ("at", "f8", 2)])
    executable_for(program, "interpret")(points)
    assert points["at"].tolist() == [[2, 3], [4, 7]]


def test_storing_a_pointer_in_a_structure_is_refused():
    storing = pointing("slot", "void", "A", ["0"], SLOT)
    content = document(
        {"d": DOMAIN, "A": POINTER}, {"slot": SLOT}, pointing("slot", "ref", "d", ["0", "0"], DOMAIN), storing
    )
    with pytest.raises(InvalidProgram, match="not supported: the pointer slot"):
        load(with_domain(content, POINTER))


def test_globals_are_arguments_or_persist_and_the_value_is_returned():
    row = {"type": "pointer", "pointee_type": array(3), "initializer": "{1.5, 2}"}
    containers = {"x": DOUBLE, "outside": POINTER, "table": row, "count": POINTER | {"initializer": "10"}}
    body = (
        adding(("count[0]",), ("count[0]",), ("table[0, 1]", row)),
        adding(("outside[0]",), ("outside[0]",), ("table[0, 0]", row)),
        tasklet(ASSIGN, "x", "count[0]"),
        {"type": "return", "data": "x"},
    )
    externals = [{"name": name, "linkage_type": int(name != "outside")} for name in ("outside", "table", "count")]
    program = load(document({}, containers, *body) | {"externals": externals, "return_type": DOUBLE})
    function, outside = executable_for(program, "interpret"), np.zeros(())
    assert [function(outside=outside)[0] for _ in range(2)] == [12, 14]
    assert outside == 3


def test_a_constant_is_returned_also_from_the_export():
    content = document({}, {}, {"type": "return", "data": "7", "data_type": INT64}) | {"return_type": INT64}
    assert run(files.read(files.write(load(content), "docc"), "export"), __return=np.zeros(1, int))["__return"] == 7
