"""What to measure, where, and what to remember."""
