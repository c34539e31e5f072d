"""Whole programs through GT4Py give what its NumPy backend or its embedded execution gives."""

import numpy as np
import pytest

gtx = pytest.importorskip("gt4py.next", reason="needs GT4Py: make test-peers")

from gt4py.next import common
from gt4py.next.embedded import context, nd_array_field, operators

from gt4py_programs import SMALL, cartesian, declarative, dycore
from sdfgtool.gt4py import run_cpu


@pytest.fixture
def embedded_for_icon(monkeypatch):
    """Two limits keep GT4Py's embedded execution from most of ICON. These lift them, and leave its arithmetic alone."""
    concat, scan = nd_array_field._concat, operators.ScanOperator.__call__

    def with_finite_constants(*fields, dim):
        domains = [field.domain & gtx.domain({dim: (-2, 100)}) for field in fields]
        arrays = [np.broadcast_to(field.ndarray, domain.shape) for field, domain in zip(fields, domains, strict=True)]
        return concat(*map(gtx.as_field, domains, arrays), dim=dim)

    def over_the_levels_of_its_arguments(self, *args, **kwargs):
        levels = context.get_closure_column_range().unit_range
        for field in (*args, *kwargs.values()):
            levels &= field.domain[self.axis].unit_range
        with context.update(closure_column_range=common.NamedRange(self.axis, levels)):
            return scan(self, *args, **kwargs)

    monkeypatch.setattr(nd_array_field, "_concat", with_finite_constants)
    monkeypatch.setattr(operators.ScanOperator, "__call__", over_the_levels_of_its_arguments)


def results(case, backend):
    run = case(backend, SMALL)
    before = {name: array.copy() for name, array in run.arrays.items()}
    run.compile()
    run.call()
    assert any(not np.array_equal(before[name], array) for name, array in run.arrays.items())
    return run.arrays


def assert_same(case, ours, reference):
    found = results(case, ours)
    for name, expected in results(case, reference).items():
        np.testing.assert_allclose(found[name], expected, 1e-9, 1e-12, equal_nan=False, err_msg=name)


@pytest.mark.parametrize("name", cartesian.CASES)
def test_cartesian_stencils(name):
    assert_same(cartesian.CASES[name], "sdfgtool:cpu", "numpy")


@pytest.mark.parametrize("name", declarative.CASES)
def test_declarative_programs(name):
    assert_same(declarative.CASES[name], run_cpu, None)


@pytest.mark.usefixtures("embedded_for_icon")
@pytest.mark.parametrize("name", dycore.CASES)
def test_dycore_programs(name):
    pytest.importorskip("icon4py.model.atmosphere.dycore")
    assert_same(dycore.CASES[name], run_cpu, None)
