import pytest

import sdfgtool as api
from sdfgtool.errors import BadArgument
from sdfgtool.formats.machines import load_cpu, write_machine
from sdfgtool.model.machine import this_machine, usual_cpu
from support import EXAMPLES, sdfgtool

PRODUCT = "def f(A: int32[N, N], C: int32[N, N]):\n    C[:, :] = einsum('ik,kj->ij', A[:, :], A[:, :])\n"


def test_the_saved_machine_is_the_one_that_optimize_plans_for(tmp_path):
    assert sdfgtool("machine", "-o", file := tmp_path / "node.json").returncode == 0
    assert load_cpu(file) == this_machine()


def test_optimize_plans_for_another_machine(tmp_path):
    panels = []
    for vector_bytes, registers in ((16, 16), (64, 32)):
        (file := tmp_path / "node.json").write_bytes(
            write_machine(usual_cpu("node", 64, None, vector_bytes, registers))
        )
        steps = api.loads(sdfgtool("optimize", "--machine", file, stdin=PRODUCT).stdout).history
        panels += [step["parameters"]["panel_bytes"] for step in steps if step["transformation_type"] == "PackProducts"]
    assert panels == [32, 256]
    assert "for node (64" in sdfgtool("analyze", EXAMPLES / "matmul.sdfg.py", "--machine", file).stdout
    assert sdfgtool("optimize", "--machine", file, "--tune", 1, stdin=PRODUCT).returncode == 2


def test_a_file_as_an_editor_saves_it_is_the_same_machine(tmp_path):
    text = write_machine(usual_cpu()).decode().replace("\n", "\r\n").replace('"threads": 4', '"threads": 4.0')
    (file := tmp_path / "node.json").write_text(text, "utf-8-sig")
    assert repr(load_cpu(file)) == repr(usual_cpu())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"threads": 4', '"threads": "4"', 'machine.threads is "4", but must be a whole number'),
        ('"threads": 4', '"threads": 0', "a CPU needs at least 1"),
        ('"threads"', '"thread"', "unknown key thread.*threads"),
        ('"name": "L2",', "", r"machine.levels\[1\] lacks name"),
        ('"vector_bytes": 32', '"vector_bytes": 256', "16, 32 or 64"),
        ('"capacity_bytes": null', '"capacity_bytes": 99999', "the memory comes last"),
        ('"version": 1', '"version": 2', "version 2"),
        ("sdfgtool-machine", "other", "does not describe a machine"),
        ("]", "", "not valid JSON at line"),
    ],
)
def test_a_faulty_file_gets_its_cause(tmp_path, old, new, message):
    (file := tmp_path / "node.json").write_text(write_machine(usual_cpu()).decode().replace(old, new))
    with pytest.raises(BadArgument, match=f"node.json: .*{message}"):
        load_cpu(file)
