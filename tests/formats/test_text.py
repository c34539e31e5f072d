import numpy as np
import pytest

from sdfgtool.errors import InvalidProgram
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Loop, Tasklet
from sdfgtool.ir.tree import every
from support import parse, run, shown

EVERY_CONSTRUCT = """\
def all_of_it(A: float64[N, N], p: array(float32[..., 2], strides=[1, 8]), n: extent, N: int64):
    T: array(float64[N], storage="heap")
    k: int32
    T[0:N] = reduce("max", A[0:N, 0:N], axes=[1], initial=float64("-inf"))  # @1
    A[0:N, 0:N] = transpose(A[0:N, 0:N], axes=[1, 0])  # @2
    A[0, 0:N] = einsum('ik,k->i', A[0:N, 0:N], T[0:N], alpha=2.0, beta=1)  # @3
    A.view(1, [2], [N])[0:2] = copy(T[0:4:2])  # @4
    for i in map_range(N - 1, -1, -2, schedule="parallel"):  # @5
        row: float64[2]
        row[0:2] = sqrt(T[i]) if i % 4 == 0 else -1.0  # @6
    lambda__kw = 0.0  # @7
    for i in reduce_range(1, n, into=[lambda__kw], unroll=True):  # @8
        lambda__kw = lambda__kw + p[i, 0] * float32(0.1)  # @9
    with call():  # @10
        k = 0  # @11
        while k < 5:  # @12
            k = k + 1  # @13
            if tdiv(k, 2) == 1 and not isnan(T[0]):  # @14
                continue  # @15
            elif k > n:
                break  # @16
            else:
                if k == 4:  # @17
                    return  # @18
"""


def test_every_construct_prints_as_it_was_written():
    assert files.write(parse(EVERY_CONSTRUCT), "text").decode() == EVERY_CONSTRUCT


def test_every_construct_survives_the_native_file():
    program = parse(EVERY_CONSTRUCT)
    assert files.read(files.write(program, "native"), "test") == program


def test_shorthands():
    program = parse('''
        def f(A: float64[N, M], B: float64[N, M]):
            """Remarks are allowed."""
            B += A
            s: float64 = 1
            B[:, 0] = A[:, M - 1] * s
    ''')
    assert program.arguments == ("A", "B", "M", "N")
    assert shown(program).splitlines() == [
        "s: float64",
        "B[0:N, 0:M] = B[0:N, 0:M] + A[0:N, 0:M]",
        "s = 1",
        "B[0:N, 0] = A[0:N, M - 1] * s",
    ]


def test_given_ids_are_kept_and_a_copied_one_is_replaced():
    program = parse("""
        def f(A: float64[N]):
            for i in range(N):  # @7
                A[i] = 1  # @3
                A[i] = 2  # @3
    """)
    assert [node.id for node in (*every(Loop, program.body), *every(Tasklet, program.body))] == [7, 3, 8]


def test_the_divisions():
    program = parse("""
        def f(y: float64[5], a: int32):
            y[0] = a / 2
            y[1] = a // 2
            y[2] = a % 2
            y[3] = tdiv(a, 2)
            y[4] = trem(a, 2)
    """)
    assert run(program, y=np.zeros(5), a=-7)["y"].tolist() == [-3.5, -4, 1, -3, -1]


def test_an_integer_that_is_given_a_fraction_is_printed_with_its_type():
    program = parse("def f(A: float64[1]):\n k: int64 = 0\n k = A[0]\n A[0] = k")
    assert run(files.read(files.write(program, "text"), "test"), A=np.array([2.75]))["A"][0] == 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("s = 0; s += A[0]", "s is int64 by its first value, but gets a floating-point one here"),
        ("A[:-1] = 0", "a negative end does not count from the back"),
        ("A[::-1] = 0", "needs both its ends"),
        ("A[-1] = 0", "index -1 is negative"),
        ("t: flaot64", "did you mean float64"),
        ("A: float64[2]", "A is declared twice"),
        ("print(A)", "is not part of the text form"),
        ("A[0] = gamma(1)", "not supported: the function gamma"),
        ("for i in A: pass", "is not part of the text form"),
        ("for i in range(2, shedule='auto'): pass", "has no option shedule; did you mean schedule"),
        ("for i in range(2, schedule='fast'): pass", "expected one of 'sequential'"),
        ("for i in reduce_range(2, into=[total]): pass", "unknown name total"),
        ("A[0] = (", "neither JSON nor a program in the text form"),
    ],
)
def test_faults_are_explained_with_their_line(body, message):
    with pytest.raises(InvalidProgram, match=message) as caught:
        parse(f"def f(A: float64[N]):\n    {body}\n")
    assert ("line 2" if body.endswith("(") else "test:2") in str(caught.value)


def test_a_decorator_is_not_ignored():
    with pytest.raises(InvalidProgram, match="no decorator"):
        parse("@dace.program\ndef f(A: float64[N]):\n    pass")


def test_an_empty_slice_with_a_negative_end_is_printed_so_that_it_reads_back():
    program = parse("def f(A: float64[4]):\n A[0:int64(-1)] = 7")
    again = files.read(files.write(program, "text"), "test")
    assert not run(again, A=np.zeros(4))["A"].any()


def test_an_array_cannot_be_an_extent():
    document = files.write(parse("def f(A: int64[N], B: float64[N + 1]):\n B[0] = A[0]"), "native")
    with pytest.raises(InvalidProgram, match="its layout uses A, which is not a scalar"):
        files.read(document.replace(b"N + 1", b"A + 1"), "test")
