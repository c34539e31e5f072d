"""Steps for the long bodies of applications: on columns, invariants, temporaries and indirect subscripts."""

STEPS: dict[str, tuple[str, ...]] = {
    "block_columns": ("BlockColumns",),
    "unflatten": ("LoopUnflattening",),
    "workspace": ("PrivatizeWorkspace",),
    "unswitching": ("LoopUnswitching",),
    "privatizing": ("PrivatizeScalar", "PrivatizeArray"),
    "addresses": ("HoistAddresses",),
    "permute_layout": ("PermuteLayout",),
}
