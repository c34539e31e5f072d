"""A history's steps as docc 0.8.1 replays them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sdfgtool.transforms.catalog import describe_step

_EINSUM_STEPS = frozenset(("EinsumLift", "EinsumExtend", "EinsumExpand", "Einsum2Dot", "Einsum2Gemm"))
_STEPS = _EINSUM_STEPS.union(
    ("LoopTiling", "MultiLevelTiling", "LoopInterchange", "LoopDistribute", "LoopSkewing", "LoopShift", "LoopSplit"),
    ("LoopPeeling", "MapCollapse", "TileFusion", "OMPTransform", "VectorizeTransform", "UnrollTransform"),
    ("InLocalStorage", "OutLocalStorage", "LocalStorage", "KernelLocalStorage"),
    ("CUDATransform", "CUDAOffloadTransform", "CUDAParallelizeNestedMap"),
    ("ROCMTransform", "ROCMOffloadTransform", "ROCMParallelizeNestedMap"),
    ("GPULoopReordering", "GPUConditionPropagation", "GPUTiling"),
)


def for_docc(step: Mapping[str, Any]) -> dict[str, Any]:
    """It takes a storage only as an object, and the element of an Einsum step only beside the step's name."""
    found = dict(step)
    match step:
        case {"parameters": {"storage_type": str(storage)} as parameters}:
            whole = {"value": storage, "allocation": 0, "deallocation": 0}
            found["parameters"] = {**parameters, "storage_type": whole}
        case {"transformation_type": str(name), "subgraph": {"0": {"element_id": element_id}}} if name in _EINSUM_STEPS:
            found[f"{describe_step(name).roles[0].name}_element_id"] = element_id
    return found


def obstacles(steps: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Why docc cannot replay them."""
    if lacking := dict.fromkeys(name for each in steps if (name := str(each.get("transformation_type"))) not in _STEPS):
        yield f"docc has no step {', '.join(lacking)}"
    for number, step in enumerate(steps, 1):
        match step:
            case {"transformation_type": str(name), "subgraph": {"1": {"container": container}}} if name in _STEPS:
                yield f"docc needs the id of an access node where step {number} ({name}) names {container}"
