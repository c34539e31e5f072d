"""DaCe's Python front end, corrected wherever it would change the meaning of NumPy or Python.

Values are DaCe's own: the name of a container, a SymPy expression for a Python integer, or a constant.
"""
