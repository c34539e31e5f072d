"""For each of DaCe's transformations, the steps that do the same, or why there are none."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import orjson

from sdfgtool.errors import InvalidProgram, Refused, SdfgError
from sdfgtool.formats import files
from sdfgtool.formats.document import Json
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import ONE
from sdfgtool.ir.nodes import Loop, Program
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import every, only_inner_loop, path_to
from sdfgtool.transforms.dace_history.positions import Access, Dimension, Gap, Map, Other, Region, State, positions_in
from sdfgtool.transforms.loops.legality import demote_conflicting_maps
from sdfgtool.transforms.recipe import parse_recipe, step_as_json
from sdfgtool.transforms.replayer import replay
from sdfgtool.transforms.roles import ByContainer, ById, element
from sdfgtool.transforms.step import Context, Outcome, refusing_when_stuck

T = TypeVar("T")
_CLEANUPS = re.compile(
    "StateFusion.*|Inline.*SDFG|.*Redundant.*Array.*|Redundant.*|Trivial.*Elimination|(Start|End)?StateElimination"
)


@dataclass(frozen=True)
class Translated:
    """One of DaCe's transformations. Without steps and without a `problem`, it needs none."""

    transformation: str
    steps: tuple[Mapping[str, Any], ...]
    problem: str | None


@dataclass(frozen=True)
class Translation:
    """`program` is the file's first graph after the steps. It `is_whole` unless the last graph says otherwise."""

    program: Program
    entries: tuple[Translated, ...]
    is_whole: bool


def translate_history(content: bytes, name: str) -> Translation | None:
    """None unless this is a DaCe file with a history."""
    if '"transformation_hist"' not in (text := files.decode(content)) or not text.lstrip().startswith("{"):
        return None
    document = Json(files.parse_json(text))
    if document.raw("type") != "SDFG" or not (history := list(document["attributes"]["transformation_hist"])):
        return None
    if not (first := document["attributes"]["orig_sdfg"]):
        raise InvalidProgram(f"{name}: it has a history, but lacks the graph from which that starts, orig_sdfg")
    version = {"dace_version": document.field("dace_version", str, "0")}
    origin = files.read(orjson.dumps(version | first.get(dict)), f"{name}, orig_sdfg")
    translator = _Translator(origin, positions_in(first))
    entries = tuple(translator.translated(entry, number) for number, entry in enumerate(history, 1))
    program = replay(origin, parse_recipe([dict(step) for each in entries for step in each.steps], name)).program
    return Translation(program, entries, translator.root.outline() in (None, positions_in(document).outline()))


class _Unplaced(Refused):
    """Nothing is known of what the transformation did to the graph."""


class _Translator:
    """Each method first follows DaCe's change of the graph, and then applies steps, which may be refused."""

    def __init__(self, origin: Program, root: Region) -> None:
        self.root, self.context = root, demote_conflicting_maps(Context(origin))[0]
        self.loops: dict[Dimension, int] = {}  # Where a step has given a dimension its loop.
        self.steps: list[Mapping[str, Any]] = []
        self.entry = Json({})
        self.lost_by = ""

    def translated(self, entry: Json, number: int) -> Translated:
        name, before = entry["transformation"].get(str), (self.context, dict(self.loops))
        self.entry, self.steps = entry, []
        method, problem = _method_for(name, entry), None
        try:
            if not method:
                raise _Unplaced("sdfgtool has no such step")
            method(self)
        except SdfgError as error:
            (self.context, self.loops), self.steps, problem = before, [], error
        # DaCe has changed its graph even if our step is refused.
        if method in _NOT_FOLLOWED or isinstance(problem, _Unplaced | InvalidProgram):
            self._lose(f"{number} ({name})")
        return Translated(name, tuple(self.steps), str(problem) if problem else None)

    def tile(self) -> None:
        own = self._node(0, Map)
        sizes = [str(each.value) for each in self.entry["tile_sizes"]] or ["128"]
        is_plain = not self.entry.field("tile_trivial", bool, False)
        chosen = {each: sizes[min(at, len(sizes) - 1)] for at, each in enumerate(own.dimensions)}
        chosen = {
            each: size
            for each, size in chosen.items()
            if not is_plain or size != (each.tile_size or self._length(each))
        }
        self._tile(own, chosen, is_plain, ("strides", "tile_offset"))

    def strip_mine(self) -> None:
        own, at = self._node(0, Map), self.entry.field("dim_idx", int, -1)
        if not -len(own.dimensions) <= at < len(own.dimensions):
            raise _Unplaced(f"its map has no dimension {at}")
        size = str(self.entry.raw("tile_size") or 64)
        self._tile(own, {own.dimensions[at]: size}, False, ("tile_stride", "tile_offset"))
        if "NumberOfTiles" in str(self.entry.raw("tiling_type")):
            raise Refused("it gives the number of tiles, and LoopTiling takes their size")

    def expand(self) -> None:
        own, limit = self._node(0, Map), self.entry.raw("expansion_limit")
        split = limit if type(limit) is int and 0 < limit < len(own.dimensions) else len(own.dimensions)
        rows = [*([each] for each in own.dimensions[:split]), own.dimensions[split:]]
        own.dimensions, inner = rows[0], [Map(row) for row in rows[1:] if row]
        self._state().nodes += [*inner[-1:], *inner[:-1], *inner[::-1]]

    def collapse(self) -> None:
        outer, inner, state = self._node(0, Map), self._node(1, Map), self._state()
        state.join(outer, inner, 0)
        state.remove(outer)
        state.nodes += [outer, outer]
        outer.dimensions += inner.dimensions

    def interchange(self) -> None:
        outer, inner = self._node(0, Map).dimensions, self._node(1, Map).dimensions
        self._arrange([*outer, *inner], [*inner, *outer])

    def shuffle(self) -> None:
        own = self._node(0, Map)
        old, names = own.dimensions, [each.get(str) for each in self.entry["parameters"]]
        if sorted(names) != sorted(each.name for each in old):
            raise _Unplaced(f"its map has the parameters {', '.join(each.name for each in old)}")
        own.dimensions = sorted(old, key=lambda each: names.index(each.name))
        self._arrange(old, own.dimensions)

    def store_locally(self) -> None:
        is_input, state = self.entry.raw("transformation") == "InLocalStorage", self._state()
        inner = self._node(int(is_input), object)
        state.nodes.append(Access())
        if not isinstance(inner, Map):
            raise Refused("its buffer is for one tasklet, and ours are for loops")
        array = [{"container": name}] if (name := self.entry.raw("array")) else []
        self._apply("InLocalStorage" if is_input else "OutLocalStorage", inner.dimensions[0], *array)

    def vectorize(self) -> None:
        """DaCe copies the map for the iterations that fill no vector, unless it is told not to."""
        own, state = self._node(0, Map), self._state()
        if any(self.entry.raw(key) is not False for key in ("preamble", "postamble")):
            for access in (each for each in state.nodes if isinstance(each, Access) and own in each.consumers):
                access.consumers.add(None)
            state.nodes.append(Gap())
        self._apply("VectorizeTransform", own.dimensions[-1])

    def to_loop(self) -> None:
        self._apply("MapToForLoop", self._node(0, Map).dimensions[0])

    def fuse(self) -> None:
        is_vertical, state = "2" in self.entry["_subgraph"].get(dict), self._state()
        first, second = self._node(0, Map), self._node(1 + is_vertical, Map)
        for access in [each for each in state.nodes if isinstance(each, Access)] if is_vertical else ():
            if access.producer is first and second in access.consumers:
                state.nodes.append(Access())
                state.remove(*[access] * (access.is_private and len(access.consumers) == 1))
        state.join(first, second, int(is_vertical))
        roles = sorted((first.dimensions[0], second.dimensions[0]), key=self._place)
        outcome = self._apply("MapFusion", *roles, depth=len(first.dimensions))
        loop: Loop | None = self.context.loop(outcome.results["loop"])
        for each in first.dimensions:
            if not loop:
                raise Refused(f"MapFusion cannot join the loops over {each.name}")
            self.loops[each], loop = loop.id, only_inner_loop(loop)

    def recompute(self) -> None:
        self._apply("OTFMapFusion", self._node(0, Map).dimensions[0], self._node(2, Map).dimensions[0])

    def to_map(self) -> None:
        region = self._region()
        loop = self._at(region.blocks or [], 0, Region)
        assert region.blocks
        own, blocks = Map([Dimension("", loop.id)]), loop.blocks
        blocks = blocks and [*blocks[loop.start : loop.start + 1], *blocks[: loop.start], *blocks[loop.start + 1 :]]
        region.blocks = [
            *(each for each in region.blocks if each is not loop),
            State([Other(None, Region(blocks))], own),
        ]
        self._apply("LoopToMap", own.dimensions[0])

    def expand_library_node(self) -> None:
        """Which library a node calls is the backend's choice here."""
        name, state, node = self.entry["transformation"].get(str), self._state(), self._node(0, Other)
        state.remove(node)
        state.nodes.append(
            node if name.startswith("Specialize") else Other(None, Region(None) if "Pure" in name else None)
        )
        if "Pure" in name:
            self._apply("ExpandLibraryNode", {"element_id": node.id})

    def to_gpu(self) -> None:
        node = self._node(0, object)
        role = node.dimensions[0] if isinstance(node, Map) else {"element_id": getattr(node, "id", None)}
        self._apply("GPUTransformMap", role, fullcopy=self.entry.field("fullcopy", bool, False))

    def whole_to_gpu(self) -> None:
        self._apply("GPUTransformSDFG")

    def simplify(self) -> None:
        before = self.context
        if self._apply("Simplify").context is before:
            self.steps.pop()

    def _tile(self, own: Map, sizes: Mapping[Dimension, str], hoists_ones: bool, others: tuple[str, str]) -> None:
        """DaCe moves a dimension with tiles of 1 to the outer map."""
        old, prefix = own.dimensions, self.entry.raw("prefix") or self.entry.raw("new_dim_prefix") or "tile"
        tiles = {each: Dimension(f"{prefix}_{each.name}") for each in sizes if not hoists_ones or sizes[each] != "1"}
        outer = Map([tiles.get(each, each) for each in sizes])
        own.dimensions = [each for each in old if each not in outer.dimensions] or [Dimension("its inner map")]
        self._state().nodes += [outer, outer] * bool(sizes)
        for each in tiles:
            each.tile_size = sizes[each]
        for key in others:
            values = value if isinstance(value := self.entry.raw(key), list) else [value] * (value is not None)
            if {*map(str, values)} - {"0"} and (key == "tile_offset" or {*map(str, values)} != {*sizes.values()}):
                raise Refused(f"LoopTiling has nothing like its {key}")
        for each, tile in tiles.items():
            if not re.fullmatch(r"\d{1,18}", sizes[each]):
                raise Refused(f"its tile size is {sizes[each]}, and LoopTiling takes a number")
            self.loops[tile] = self._apply("LoopTiling", each, tile_size=int(sizes[each])).results["outer"]
        present = [one for each in old for one in (tiles.get(each), each) if one]
        self._arrange(present, [*outer.dimensions, *(each for each in old if each not in outer.dimensions)])

    def _arrange(self, present: list[Dimension], wanted: list[Dimension]) -> None:
        row = list(present)
        for goal, each in enumerate(wanted):
            for at in range(row.index(each), goal, -1):
                results = self._apply("LoopInterchange", row[at - 1], each).results
                self.loops |= {each: results["outer"], row[at - 1]: results["inner"]}
                row[at - 1 : at + 1] = each, row[at - 1]

    def _apply(self, name: str, *roles: Dimension | Mapping[str, Any], **parameters: Any) -> Outcome:
        given = ({"element_id": self._loop(each).id} if isinstance(each, Dimension) else each for each in roles)
        entry = {"transformation_type": name, "subgraph": {str(at): each for at, each in enumerate(given)}}
        (request,), program = parse_recipe([entry | {"parameters": parameters}], "DaCe's history"), self.context.program
        elements: dict[str, Any] = {}
        for field in request.description.roles:
            match request.roles.get(field.name):
                case ById(element_id):
                    elements[field.name] = element(program, element_id, field.kind)
                case ByContainer() as role:
                    elements[field.name] = role.find(program)
        step = request.description.step(**elements, **request.parameters)
        try:
            with refusing_when_stuck():
                outcome = step.apply(self.context)
        except Refused as refusal:
            raise Refused(f"{name} is refused: {refusal}") from None
        self.context = outcome.context
        self.steps.append(step_as_json(request.description, step))
        return outcome

    def _loop(self, dimension: Dimension) -> Loop:
        loop_id = self.loops.get(dimension, dimension.origin)
        if loop_id is None or not (path := path_to(self.context.program.body, loop_id)):
            raise Refused(f"no loop stands for {dimension.name or 'its loop'}, since an earlier step is missing")
        if not isinstance(path[-1], Loop):
            raise Refused("its loop is not a counted one")
        return path[-1]

    def _length(self, dimension: Dimension) -> str | None:
        try:
            loop = self._loop(dimension)
        except Refused:
            return None
        return spell((poly(loop.stop) - loop.start).expr()) if loop.step == ONE else None

    def _place(self, dimension: Dimension) -> int:
        return [each.id for each in every(Loop, self.context.program.body)].index(self._loop(dimension).id)

    def _region(self) -> Region:
        at, regions = self.entry.field("cfg_id", int, self.entry.field("sdfg_id", int, 0)), self.root.numbered()
        if self.lost_by:
            raise _Unplaced(f"its nodes cannot be found, since {self.lost_by} has renumbered them")
        if not 0 <= at < len(regions):
            raise _Unplaced("its nodes cannot be found, since they lie in or after a graph that DaCe has generated")
        return regions[at]

    def _state(self) -> State:
        blocks, at = self._region().blocks or [], self.entry.field("state_id", int, 0)
        if not 0 <= at < len(blocks) or not isinstance(state := blocks[at], State):
            raise _Unplaced(f"the graph has no state {at} at that point")
        if state.lost_by:
            raise _Unplaced(f"its nodes cannot be found, since {state.lost_by} has renumbered them")
        return state

    def _node(self, role: int, kind: type[T]) -> T:
        state, at = self._state(), self.entry["_subgraph"].field(str(role), int, -1)
        if state.lone_map and kind is Map and 0 < at < 1 << 16:  # It follows the nested SDFG and its access nodes.
            state.nodes += [*(Access() for _ in range(at - 1)), state.lone_map, state.lone_map]
            state.lone_map = None
        return self._at(state.nodes, role, kind)

    def _at(self, row: Sequence[object], role: int, kind: type[T]) -> T:
        at = self.entry["_subgraph"].field(str(role), int, -1)
        if any(isinstance(each, Gap) for each in row[: at + 1]):
            raise _Unplaced("its nodes cannot be found, since they come after the remainder map of a Vectorization")
        if not 0 <= at < len(row) or not isinstance(found := row[at], kind):
            raise _Unplaced(f"its node {at} is not what it should be, so the history does not tell all that was done")
        return found

    def _lose(self, cause: str) -> None:
        """A transformation of one state leaves the others as they are, but may add regions."""
        try:
            state = self._state()
        except _Unplaced:
            self.lost_by = self.lost_by or cause * (self.entry.field("state_id", int, 0) < 0)
        else:
            state.lost_by = cause
            state.nodes.insert(0, Other(None, Region(None)))


_Method = Callable[[_Translator], None]
_METHODS: Mapping[str, _Method] = {
    "MapTiling": _Translator.tile,
    "StripMining": _Translator.strip_mine,
    "MapExpansion": _Translator.expand,
    "MapCollapse": _Translator.collapse,
    "MapInterchange": _Translator.interchange,
    "MapDimShuffle": _Translator.shuffle,
    "InLocalStorage": _Translator.store_locally,
    "OutLocalStorage": _Translator.store_locally,
    "Vectorization": _Translator.vectorize,
    "MapFusion": _Translator.fuse,
    "MapFusionVertical": _Translator.fuse,
    "MapFusionHorizontal": _Translator.fuse,
    "OTFMapFusion": _Translator.recompute,
    "LoopToMap": _Translator.to_map,
    "MapToForLoop": _Translator.to_loop,
    "GPUTransformMap": _Translator.to_gpu,
    "GPUTransformSDFG": _Translator.whole_to_gpu,
}
_NOT_FOLLOWED = (
    _Translator.simplify,
    _Translator.recompute,
    _Translator.to_loop,
    _Translator.to_gpu,
    _Translator.whole_to_gpu,
)


def _method_for(name: str, entry: Json) -> _Method | None:
    if entry.raw("type") == "ExpandTransformation":
        return _Translator.expand_library_node
    return _Translator.simplify if _CLEANUPS.fullmatch(name) else _METHODS.get(name)
