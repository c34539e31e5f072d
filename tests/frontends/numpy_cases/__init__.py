"""Functions on which DaCe's front end alone differs from NumPy, or would be likely to.

A default describes an argument: a type and a shape, where a letter is a size that each trial draws anew.
"""

CASES, REFUSED = [], []


def case(function):
    CASES.append(function)
    return function


def refused(message):
    return lambda function: REFUSED.append((function, message))
