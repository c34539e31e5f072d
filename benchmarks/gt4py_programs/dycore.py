"""Programs of ICON's dynamical core, from the package icon4py-atmosphere-dycore.

As in icon4py's own driver, flags and bounds are compile-time arguments.
"""

from functools import partial
from importlib import import_module

from gt4py.next.type_system import type_specifications as ts

from gt4py_programs.meshes import extents, run

_OFFSETS = ("C2E", "E2C", "E2V", "V2C", "V2E", "C2E2CO", "E2C2E", "E2C2EO", "E2C2V")


def _run(module, name, place, backend, size):
    program = getattr(import_module(f"icon4py.model.atmosphere.dycore.stencils.{module}"), name)
    levels, count = size.levels, extents(size)[place]
    scalars = {
        **dict.fromkeys(("is_iau_active", "skip_compute_predictor_vertical_advection"), False),
        **dict.fromkeys(("limited_area", "at_first_substep", "apply_extra_diffusion_on_vn"), True),
        **dict.fromkeys(("apply_2nd_order_divergence_damping", "apply_4th_order_divergence_damping"), True),
        "rayleigh_type": 2,
        "divdamp_type": 3,
        "divdamp_order": 24,
        "kstart_moist": 1,
        "nflatlev": levels // 4,
        "flat_level_index_plus1": levels // 4 + 1,
        "nflat_gradp": levels // 2,
        "end_index_of_damping_layer": levels // 3,
        "vertical_start": 0,
        "vertical_start_index_model_top": 0,
        "vertical_end": levels,
        "vertical_end_index_model_surface": levels + 1,
        "horizontal_start": 0,
        "start_edge_lateral_boundary": 0,
        "start_cell_index_lateral_lvl3": 2,
        "start_edge_lateral_boundary_level_7": 3,
        "start_edge_nudging_level_2": 7,
        "start_cell_index_nudging": 5,
        "end_edge_nudging": 9,
        "end_edge_local": count - 4,
        "end_cell_index_local": count - 4,
        "horizontal_end": count,
        "end_edge_halo": count - 2,
        "end_cell_index_halo_lvl1": count - 2,
        "dtime": 1e-3,
        "cfl_w_limit": 0.6,
    }
    types = program.__gt_type__().definition.pos_or_kw_args
    integers = [
        key for key, type_ in types.items() if isinstance(type_, ts.ScalarType) and "FLOAT" not in type_.kind.name
    ]
    return run(program, backend, size, _OFFSETS, scalars, integers, {"K": levels + 1})


CASES = {
    name: partial(_run, module, name, place)
    for module, name, place in [
        ("compute_advection_in_vertical_momentum_equation", "compute_advection_in_predictor_vertical_momentum", "Cell"),
        ("compute_advection_in_horizontal_momentum_equation", "compute_advection_in_horizontal_momentum", "Edge"),
        ("compute_edge_diagnostics_for_dycore_and_update_vn", "compute_rho_theta_pgrad_and_update_vn", "Edge"),
        ("compute_edge_diagnostics_for_dycore_and_update_vn", "apply_divergence_damping_and_update_vn", "Edge"),
        ("vertically_implicit_dycore_solver", "vertically_implicit_solver_at_predictor_step", "Cell"),
    ]
}
