import re
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("gt4py.cartesian", reason="needs GT4Py: make test-peers")


def test_the_example_of_the_manual(tmp_path):
    page = Path(__file__).parents[3] / "docs" / "gt4py.md"
    listing = re.search(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)[1]
    (tmp_path / "example.py").write_text(f"{listing}assert not out[:64].any() and out[64].all()\n")
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)
