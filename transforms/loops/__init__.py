"""Steps that change the order of iterations."""

STEPS: dict[str, tuple[str, ...]] = {
    "tiling": ("LoopTiling", "MultiLevelTiling"),
    "interchange": ("LoopInterchange",),
    "distribute": ("LoopDistribute",),
    "skewing": ("LoopSkewing",),
    "shift": ("LoopShift",),
    "split": ("LoopSplit",),
    "join": ("LoopJoin",),
    "interior": ("SplitInterior",),
    "overlap": ("OverlapExchange",),
    "wrap": ("SplitAtWrap",),
    "residues": ("StepOverResidues",),
    "delay_update": ("DelayUpdate",),
    "rotation": ("LoopRotation",),
    "peeling": ("LoopPeeling",),
    "collapse": ("MapCollapse",),
    "tile_fusion": ("TileFusion",),
    "unroll_and_jam": ("UnrollAndJam",),
    "tile_nest": ("TileNest",),
    "time_tiling": ("TimeTiling",),
    "find_products": ("FindProducts",),
}
