"""Steps that give a whole nest a new order, in the polyhedral model."""

STEPS: dict[str, tuple[str, ...]] = {
    "affine_schedule": ("AffineSchedule",),
    "expand_temporary": ("ExpandTemporary",),
    "accumulate_in_place": ("AccumulateInPlace",),
    "reload_scalar": ("ReloadScalar",),
    "sink_scalars": ("SinkScalars",),
}
