"""Whether two programs give the same results, and whether the runs that say so prove anything."""
