"""Types, divisions, NaN and rounding."""

import math

import numpy as np

from frontends.numpy_cases import case, refused


@case
def integer_division(a="int32 n", b="int32 n", k="int"):
    return a / b, a // b, a % b, np.fmod(a, b), a // 3, a % -3, -7 // (abs(k) + 1), k % 5, k / 2, k // -2


@case
def float_division(a="float64 n", b="float64 n", c="float32 n"):
    return a // b, a % b, np.fmod(a, b), c % 0.1, 1.0 // c, divmod(a, 0.3)


@case
def extremes_with_nan(a="special n m", b="special m"):
    return np.maximum(a, b), np.minimum(b, a), np.maximum(a, 0), np.minimum(0.5, a), np.fmax(a, b), np.clip(a, -1, 1)


@case
def pythons_extremes(a="special N", x="float"):
    return float(max(a[0], x)), float(max(x, a[0])), min(a[-1], a[0], a[0] * 2), min(len(a), 2)


@case
def promotion(a="float32 n", i="int32 n", u="uint8 n", x="float", s="float64", k="int"):
    return a * 0.1, a * x, a * s, a + i, a * k, i * x, u + 200, u * i, -u, u / u, np.sqrt(u), i + np.int64(1), i < 2**40


@case
def truth_values(p="bool n", q="bool n", x="float", y="float"):
    return p + q, p * q, ~p, p ^ q, p.sum(), p * 2.0, (x > 0) + (y > 0), -(x > y), p.any(), np.all(q), np.mean(p | True)


@case
def overflow_and_powers(a="int8 n", b="int64 n", k="int"):
    return (
        a * a * a // 2,
        a**3,
        b**2,
        2 ** abs(b % 5),
        np.sum(a * a),
        a.prod(),
        k**2,
        2.0**k,
        abs(b) ** 0.5,
        a << (b % 70).astype(np.int8),
    )


@case
def shifts(a="int32 n", b="int32 n", k="int"):
    return a << b, a >> b, a >> 2, k >> 1, k << 3, k & 6, ~k, 1 << abs(k)


@case
def roots_in_conditions(a="float64 N", k="int"):
    count = 0
    for i in range(len(a)):
        if a[i] > 0 and np.sqrt(a[i]) > 1 and a[i] ** (1 / 2) < 2:
            count += 1
    return count, math.sqrt(abs(k)), abs(k) ** 0.5, math.pi / (abs(k) + 1), np.exp(k), 0 < k < 3


@case
def rounding(a="float64 N"):
    half = np.floor(a * 4) / 2
    return (
        np.rint(half),
        np.round(half),
        round(half[0]),
        int(a[0]),
        math.floor(a[0]),
        math.ceil(a[0]),
        a.astype(np.int32),
    )


@case
def complex_numbers(z="complex64 n", x="float64 n", w="complex"):
    return z * x, z * w, abs(z), +z.real, np.conj(z) / (z + 9), np.exp(1j * x), z**2, w.imag, z.sum()


@case
def rarer_ufuncs(a="special n", k="int32 n", z="complex128 n"):
    x = np.where(np.isfinite(a), a, 1)
    np.divide(1, x, out=x, where=x > 0)
    return (
        np.heaviside(a, 0.5),
        np.logaddexp2(a, 1),
        np.gcd(k, 12),
        np.lcm(k, -4),
        np.modf(a),
        np.divmod(k, 3),
        x,
        np.add(k, k, dtype=np.float32),
        np.angle(z),
    )


@refused("power is complex")
def complex_power(x="float"):
    return (-abs(x)) ** 0.5  # here


@refused("cannot store float64 in an array of int32")
def narrowing_in_place(a="int32 N"):
    a /= 2  # here


@refused("exponent may be negative")
def negative_powers(a="int64 N"):
    return 2 ** int(a[0])  # here


@refused("outgrows 64 bits")
def factorial(a="float64 30"):
    product = 1
    for i in range(1, len(a)):
        product *= i  # here
    return product


@refused("ZeroDivisionError")
def dividing_by_zero(a="float64 N", x="float"):
    spacing = x * 0
    for i in range(len(a)):
        a[i] *= 1 / spacing  # here


@refused("math domain error")
def negative_root(x="float"):
    return math.sqrt(-abs(x))  # here
