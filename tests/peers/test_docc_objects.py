import os
import subprocess
import sysconfig

import pytest

SCRIPT = """
import site, sys
import numpy as np
from docc.python import native

site.addsitedir(sys.argv[1])
import sdfgtool

def double(A, B):
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            B[i, j] = 2 * A[i, j]

function = sdfgtool.load(native(double).to_sdfg(np.ones((2, 3)), np.ones((2, 3)))).compile("interpret")
function(A=np.ones((4, 5)), B=(B := np.zeros((4, 5))))
assert (B == 2).all()
try:
    sdfgtool.load(native(double))
except sdfgtool.SdfgError as error:
    print(error)
"""


@pytest.mark.skipif("DOCC_PYTHON" not in os.environ, reason="needs docc: make test-peers")
def test_a_docc_graph_is_loaded_and_finds_its_sizes(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    command = [os.environ["DOCC_PYTHON"], script, sysconfig.get_path("purelib")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "its to_sdfg(...) gives the graph" in done.stdout, done.stderr
