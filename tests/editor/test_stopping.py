import threading

import pytest

from sdfgtool.editor.runs import Runs
from sdfgtool.errors import SdfgError
from support import parse, sample


def test_a_stop_ahead_of_the_child_still_ends_the_run():
    endless = parse("def f(A: float64[1]):\n while True:\n  A[0] += 1")

    def stopped_meanwhile(*_):
        threading.Thread(target=runs.stop, daemon=True).start()
        return sample(endless)

    runs = Runs(stopped_meanwhile, backend="interpret")
    with pytest.raises(SdfgError, match="stopped"):
        runs.run(endless, {})
