"""An index that is out of bounds is an error with its line, and one that is proven inside costs no test."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sdfgtool
from sdfgtool import SdfgError

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("dace")]
interpreted = partial(sdfgtool.jit, backend="interpret", recipe=[])


def product(starts, columns, values, x):
    y = np.zeros(len(starts) - 1)
    for i in range(len(y)):
        for p in range(starts[i], starts[i + 1]):
            y[i] += values[p] * x[columns[p]]
    return y


def matrix(starts=(0, 2, 3), columns=(0, 2, 1)):
    return np.array(starts), np.array(columns, np.int32), np.array([1.0, 2, 3]), np.array([1.0, 10, 100])


def raises_at(text):
    return pytest.raises(SdfgError, match=rf"test_index_checks.py:\d+: IndexError: .*\n.*{text}")


def has_tests(function, *arguments):
    return "uint64(" in str(interpreted(function).original(*arguments))


def test_each_call_checks_the_content_of_its_tables(builds):
    function = sdfgtool.jit(product)
    for columns in ((0, 2, 1), (1, 1, 0), (2, 2, 2)):
        assert_array_equal(function(*matrix(columns=columns)), product(*matrix(columns=columns)))
    assert len(builds) == 1 and not has_tests(product, *matrix())
    for columns in ((0, 3, 1), (0, 1, 2**31 - 1)):
        with raises_at("columns"):
            function(*matrix(columns=columns))


@pytest.mark.parametrize(
    "change", [{"columns": (-1, -3, 0)}, {"starts": (-2, 1, 3)}, {"starts": (9, 2, 2), "columns": (7, 7, 7)}]
)
def test_a_table_may_hold_negative_and_unused_entries(change):
    function = interpreted(product)
    for arguments in (matrix(), matrix(**change), matrix()):
        assert_array_equal(function(*arguments), product(*arguments))


@pytest.mark.parametrize("change", [{"columns": (0, -4, 0)}, {"starts": (0, 2, 4)}, {"starts": (-4, 2, 3)}])
def test_a_table_that_leads_outside(change):
    (function := interpreted(product))(*matrix())
    with raises_at("values"):
        function(*matrix(**change))


def test_a_table_that_the_function_changes_is_not_trusted():
    def chase(links, a):
        for i in range(len(links)):
            a[links[i]] += 1
            links[-1] = 9

    with raises_at("links"):
        interpreted(chase)(np.zeros(3, int), np.zeros(3))


def test_a_few_reads_do_not_scan_a_long_table():
    def few(table, a):
        for i in range(len(a)):
            a[i] += a[table[i]]

    assert has_tests(few, np.zeros(10_000, int), np.ones(2)) and not has_tests(few, np.zeros(5, int), np.ones(2))


def test_a_search_that_runs_off_the_end_ends():
    def search(a, found):
        for i in range(len(found)):
            while a[found[i]] > 0:
                found[i] += 1

    with raises_at("while"):
        sdfgtool.jit(search)(np.ones(5), np.zeros(20_000, int))


def test_only_an_access_that_runs_is_an_error():
    def add_row(a, rows, count):
        for _ in range(2):
            row = rows[0] + 1
            for j in range(count):
                if j == rows[1]:
                    break
                a[0, j] += a[row, j]
            for j in range(rows[2]):
                a[0, j] -= a[row, j]

    function = interpreted(add_row)
    function(np.ones((2, 2)), np.array([5, 0, 0]), 2)
    for rows, text in (([5, 1, 0], r"\+="), ([5, 0, 1], "-=")):
        with raises_at(text):
            function(np.ones((2, 2)), np.array(rows), 2)


def test_the_bounds_of_a_variable_follow_from_what_is_assigned_to_it():
    def after_best(a, step):
        best = 0
        for i in range(len(a)):
            if a[i] > 0:
                best = i
            best += step
        return a[best]

    def after_search(a):
        best = 0
        for i in range(len(a)):
            if a[i] > 0:
                best = i
        return a[best]

    assert not has_tests(after_search, np.ones(3))
    with raises_at("best"):
        interpreted(after_best)(np.array([1.0, 0, 0]), 1)
