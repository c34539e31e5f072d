"""Makes a difference between two programs as small as it can be, for a bug report."""
