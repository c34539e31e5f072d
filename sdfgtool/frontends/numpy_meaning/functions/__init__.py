"""NumPy's and Python's functions. Each checks its operands and gives them NumPy's types before DaCe sees them."""

from sdfgtool.frontends.numpy_meaning.functions import layouts, numbers, reductions  # noqa: F401  They fill the table.
from sdfgtool.frontends.numpy_meaning.functions.algebra import matmul
from sdfgtool.frontends.numpy_meaning.functions.creation import counted
from sdfgtool.frontends.numpy_meaning.functions.table import FUNCTIONS, as_flag, converted, dtype_of

__all__ = ["FUNCTIONS", "as_flag", "converted", "counted", "dtype_of", "matmul"]
