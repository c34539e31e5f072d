"""What the reader and the writer of the text form must agree on."""

from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.nodes import LoopKind, Opaque, Operation
from sdfgtool.ir.tree import expressions
from sdfgtool.ir.typecheck import Containers, type_of

RANGES: dict[LoopKind, str] = {"for": "range", "map": "map_range", "reduce": "reduce_range"}
EXTENT = "extent"
OPAQUE: dict[str, Opaque] = {"function": "function", "object": "object", "string": "string"}


def implicit_type(first_value: DType) -> DType:
    """The type of a scalar that is assigned without having been declared."""
    return DType.int64 if first_value is DType.int32 else first_value


def loses_fraction(operation: Operation, containers: Containers) -> bool:
    """Whether a floating-point or complex value goes to a target that is not. Such a target must be declared."""
    target, *operands = (type_of(expr, containers) for expr in expressions(operation))
    return any(each.is_float > target.is_float or each.is_complex > target.is_complex for each in operands)
