"""Steps that change how a loop runs."""

STEPS: dict[str, tuple[str, ...]] = {
    "versioning": ("LoopVersioning",),
    "assume": ("Assume",),
    "loop_to_map": ("LoopToMap", "MapToForLoop"),
    "parallelize": ("Parallelize",),
    "strict_fp": ("StrictFloatingPoint",),
    "threads": ("OMPTransform",),
    "vectorize": ("VectorizeTransform", "VectorLanes"),
    "unroll": ("UnrollTransform",),
}
