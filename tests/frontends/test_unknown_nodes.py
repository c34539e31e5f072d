"""Loading a live SDFG has DaCe expand the library nodes that sdfgtool does not know."""

import numpy as np
import pytest

import sdfgtool

pytestmark = pytest.mark.long


def graph_with(text):
    dace = pytest.importorskip("dace")
    from dace.libraries.standard.nodes import CodeLibraryNode

    @dace.library.node
    class Scale(CodeLibraryNode):
        implementations, default_implementation = CodeLibraryNode.implementations, "default"

        def generate_code(self, inputs, outputs):
            return text.format(inputs["x"].shape[0])

    sdfg = dace.SDFG("scaled")
    state, node = sdfg.add_state(), Scale(["x"], ["y"])
    for name in "AB":
        sdfg.add_array(name, [3], dace.float64)
    state.add_edge(state.add_read("A"), None, node, "x", dace.Memlet("A"))
    state.add_edge(node, "y", state.add_write("B"), None, dace.Memlet("B"))
    return sdfg, node


def test_a_users_node_runs_and_the_users_graph_stays():
    sdfg, node = graph_with("for (int i = 0; i < {}; ++i) y[i] = 2 * x[i];")
    sdfgtool.load(sdfg).compile()(A=np.arange(3.0), B=(B := np.zeros(3)))
    assert B.tolist() == [0, 2, 4] and node in sdfg.start_block.nodes()


def test_a_node_whose_expansion_fails_stays_unknown():
    with pytest.raises(sdfgtool.SdfgError, match=r"Scale.*whose meaning sdfgtool does not know"):
        sdfgtool.load(graph_with("{missing}")[0]).compile()
