"""The backends for `gt4py.cartesian` and `gt4py.next`.

Both read GT4Py's own IR, ahead of its optimizations. They turn it into `terms`, those into stages (`bodies`), and the
stages into the loops of a program (`nests`). A `kernel` builds and calls that for each layout of the arguments.
"""
