"""Valid seeded arguments for any program: its demands on the integers, a solver for them, and the data."""
