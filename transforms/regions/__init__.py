"""Steps that act on a region of many nests at once."""

STEPS: dict[str, tuple[str, ...]] = {}
