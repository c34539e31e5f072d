"""GT4Py programs with seeded arguments, for benchmarks/beside_gt4py.py and tests/peers/test_gt4py.py.

Each module has `CASES`. A case takes a backend and a size, `SMALL` or `LARGE`, and gives a `Run`.
"""

from collections.abc import Callable
from typing import NamedTuple


class Size(NamedTuple):
    grid: tuple[int, int]
    mesh: tuple[int, int]  # Of vertices. It has twice as many cells, and three times as many edges.
    levels: int


class Run(NamedTuple):
    """The first `call` may compile, too. `arrays` has the memory of each field."""

    compile: Callable[[], object]
    call: Callable[[], object]
    arrays: dict


SMALL, LARGE = Size((13, 10), (4, 5), 11), Size((128, 128), (100, 100), 80)
