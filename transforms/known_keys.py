"""The keys that each level of a recipe may have: sdfgtool's own, and those that some version of docc records."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from sdfgtool.errors import InvalidRecipe, suggestion
from sdfgtool.transforms.catalog import Description
from sdfgtool.transforms.step import AccessNode

OF_RECIPE = ("sequence", "$schema", "comment", "metadata")
# `transform --list --json` writes the last two, and each of its steps must replay as it stands.
OF_ANY_STEP = (
    "transformation_type",
    "subgraph",
    "parameters",
    "as",
    "targets",
    "version",
    "comment",
    "description",
    "refused",
)
OF_STORAGE = ("value", "allocation", "deallocation", "allocation_size", "args")

# They tune docc's own code, or repeat what follows from the program, so nothing here reads them.
_DOCC_PARAMETERS = {
    "LoopTiling": ("simplify_bounds",),
    "MultiLevelTiling": ("simplify_bounds",),
    "TileFusion": ("radius",),
    "LocalStorage": ("swizzle_layout", "lane_contiguous", "transpose_layout"),
    "Einsum2Dot": ("target_tune",),
    "Einsum2Gemm": ("target_tune",),
}
_DOCC_IDS = ("loop_element_id", "map_element_id", "outer_loop_element_id", "inner_loop_element_id")


def of_parameters(step: Description) -> list[str]:
    return [*(field.name for field in step.parameters), *_DOCC_PARAMETERS.get(step.name, ())]


def of_step(step: Description) -> list[str]:
    """Older recipes keep parameters and elements beside the step's name, some of them as well as in the subgraph."""
    roles = [key for field in step.roles for key in (field.name, f"{field.name}_element_id")]
    repeated = _DOCC_IDS if step.roles and step.roles[0].is_required else ()
    has_container = any(field.kind is AccessNode for field in step.roles)
    return [*OF_ANY_STEP, *of_parameters(step), *roles, *repeated, *["container"] * has_container]


def require_known(keys: Iterable[object], known: Collection[str], problem: str) -> None:
    """`problem` starts the message, and the key ends it."""
    for key in keys:
        if key not in known:
            raise InvalidRecipe(f"{problem} {key}{suggestion(str(key), known)}")
