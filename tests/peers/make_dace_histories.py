"""Has DaCe transform some programs, and save each with its history. Run it with DaCe's Python, and name a folder."""

import gzip
import json
import re
import sys
from pathlib import Path

import dace
from dace.transformation import dataflow, interstate
from dace.transformation.passes.pattern_matching import match_patterns

N, M, K = (dace.symbol(name, dace.int64) for name in "NMK")


@dace.program
def product(A: dace.float64[N, K], B: dace.float64[K, M], C: dace.float64[N, M], D: dace.float64[N, M]):
    for p, q in dace.map[0:N, 0:M]:
        D[p, q] = 2 * D[p, q]
    for i, j, k in dace.map[0:N, 0:M, 0:K]:
        C[i, j] += A[i, k] * B[k, j]


@dace.program
def stages(A: dace.float64[N, M], B: dace.float64[N, M], x: dace.float64[N]):
    B[:] = (A * A + A) * 3 - A
    for r in range(N):
        x[r] = x[r] + 1


def apply(sdfg, kind, where=lambda match: True, **options):
    """As DaCe's editor does. `apply_transformations` keeps no history."""
    for match in match_patterns(sdfg, kind, options=[options]):
        match._sdfg = sdfg
        if where(match):
            return match.apply_pattern()
    raise SystemExit(f"{kind.__name__} does not apply")


def over(*parameters, role="map_entry"):
    return lambda match: getattr(getattr(match, role), "params", None) == list(parameters)


def tiled(sdfg):
    apply(sdfg, dataflow.MapTiling, over("i", "j", "k"), tile_sizes=(4, 1, 3))
    apply(sdfg, dataflow.MapDimShuffle, over("p", "q"), parameters=["q", "p"])
    apply(sdfg, dataflow.StripMining, over("q", "p"), dim_idx=1, tile_size=5)
    apply(sdfg, dataflow.MapExpansion, over("tile_i", "j", "tile_k"), inner_schedule=dace.ScheduleType.Default)
    apply(sdfg, dataflow.MapInterchange, over("tile_i", role="outer_map_entry"))
    apply(sdfg, dataflow.MapCollapse, over("j", role="outer_map_entry"))
    apply(sdfg, dataflow.InLocalStorage, over("i", "k", role="node_b"), array="A")


def fused(sdfg):
    for _ in range(3):
        apply(sdfg, dataflow.MapFusionVertical)
    apply(sdfg, interstate.LoopToMap)
    apply(sdfg, dataflow.MapTiling, over("r"), tile_sizes=(7,))
    apply(sdfg, dataflow.MapTiling, lambda match: len(match.map_entry.map.params) == 2, tile_sizes=(2, 6))


def lacking(sdfg):
    apply(sdfg, dataflow.MapTiling, over("p", "q"), tile_sizes=("K", 2))
    apply(sdfg, dataflow.MapTiling, over("tile_p", "tile_q"), tile_sizes=(2, 2))
    apply(sdfg, dataflow.StripMining, over("i", "j", "k"), dim_idx=0, tile_size=8)
    apply(sdfg, dataflow.MapToForLoop, over("tile_i"))
    apply(sdfg, dataflow.MapExpansion, over("p", "q"))


for program, change in ((product, tiled), (stages, fused), (product, lacking)):
    change(sdfg := program.to_sdfg())
    sdfg.validate()
    text = json.dumps(sdfg.to_json(include_transformation_history=True))
    text = re.sub(r'"/[^"]*/(\w+\.py)"', r'"\1"', text)  # The paths of this computer.
    (Path(sys.argv[1]) / f"{change.__name__}.sdfgz").write_bytes(gzip.compress(text.encode(), mtime=0))
