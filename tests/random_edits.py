"""Seeded edits of a program, and what a recorded recipe does after each.

Each node carries its first id as its source line. So the judge knows which nest is which, and the replay does not.
"""

from dataclasses import replace
from itertools import pairwise

from sdfgtool.errors import SdfgError
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Const, Ref, const, map_parts, subexpressions
from sdfgtool.ir.nodes import Copy, Effect, If, Loop, Operation, Sequence, Source, Tasklet, While
from sdfgtool.ir.rewriting import clone, renamed
from sdfgtool.ir.tree import (
    children,
    escaping_jumps,
    every,
    flatten,
    map_bodies,
    map_operations,
    mentioned,
    outermost_loops,
    owned_by,
    rewrite,
    touched,
    walk,
    written,
)
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.replayer import replay
from sdfgtool.transforms.targets.recording import recipe_of

SAME, STOPPED, WRONG = "same", "stopped", "WRONG"
OLD, NEW = "old", "new"


def tagged(program):
    return replace(program, body=_tagged(program.body, OLD), history=None)


def _tagged(body, file):
    def tag(node):
        return replace(node, source=Source(file, node.id))

    return map_operations(rewrite(body, lambda node: [tag(node)]), tag)


def renumbered(program, random):
    """With other ids, and with other numbers in the names of temporaries, as a new export has them."""
    draft = Draft(replace(program, last_id=random.randrange(6), last_private_id=0))
    body = clone(program.body, draft.next_id(), draft)
    for name in owned_by(program.body):
        del draft.containers[name]
    return draft.finish(body)


def with_names(program, names):
    draft, body = Draft(program), program.body
    for old, new in [*((name, f"{name}?") for name in names), *((f"{name}?", names[name]) for name in names)]:
        draft.containers[new] = replace(draft.containers.pop(old), name=new)
        body = renamed(body, old, new, draft)
        for name, each in draft.containers.items():
            if old in each.layout_names:
                draft.containers[name] = each.with_layout(lambda expr, old=old, new=new: _renamed(expr, old, new))
    return replace(draft.finish(body), arguments=tuple(names.get(name, name) for name in program.arguments))


def _renamed(expr, old, new):
    return Ref(new) if expr == Ref(old) else map_parts(expr, lambda part: _renamed(part, old, new))


def with_numbered_temporaries(program):
    """As DaCe 1 names them, so that an inserted statement hands each name to another array."""
    targets = dict.fromkeys(each.target.name for each in every(Operation, program.body))
    arrays = [name for name in targets if name not in program.arguments and program.containers[name].shape]
    hidden = [name for name in program.containers if name.startswith("__tmp") and name not in arrays]
    names = {name: f"__tmp{at}" for at, name in enumerate(arrays)} | {name: f"other{name}" for name in hidden}
    return with_names(program, names)


def twin_of(nest, program, keeps_inputs):
    """A program whose body is a copy of the nest that works on new arguments."""
    draft = Draft(program)
    body, added = clone(Sequence((nest,), id=0), draft.private_id(), draft), []
    counters = {loop.var for loop in every(Loop, body)}
    for name in sorted(touched(body, draft.containers) - owned_by(body) - counters):
        old = draft.containers[name]
        is_input = name in program.arguments and name not in written(program.body)
        if is_input and (keeps_inputs or not old.shape):
            continue
        draft.containers[new] = replace(old, name=(new := draft.free_name(f"twin_{len(added)}")))
        body = renamed(body, name, new, draft)
        added += [new] * bool(old.shape or name not in written(nest))
    return replace(draft.finish(_tagged(body, NEW)), arguments=(*added, *program.arguments))


def nests_of(program):
    """Those that can stand alone at the top."""
    sizes = set(program.arguments)
    return [
        loop
        for loop in every(Loop, program.body)
        if not escaping_jumps(loop)
        and not every(Effect, loop)
        and all(program.containers[name].layout_names <= sizes for name in touched(loop, program.containers))
    ]


def _beside(program, other, at):
    own = program.body.children
    return replace(other, body=replace(program.body, children=(*own[:at], *other.body.children, *own[at:])))


def with_twin(program, random, at=None, keeps_inputs=False):
    if not (nests := nests_of(program)):
        return with_statement(program, random, at)
    at = random.choice((0, len(program.body.children))) if at is None else at
    return _beside(program, twin_of(random.choice(nests), program, keeps_inputs), at)


def with_statement(program, random, at=None):
    draft = Draft(program)
    name = draft.declare("flag", DType.float64, (const(2),))
    body = _tagged(draft.sequence([draft.assignment(Ref(name, (const(0),)), const(1.5))]), NEW)
    at = random.randint(0, len(program.body.children)) if at is None else at
    return _beside(program, replace(draft.finish(body), arguments=(*program.arguments, name)), at)


def with_two_swapped(program, random):
    """Neighbours that do not depend on each other. None if there are no such."""

    def flat(body):
        return flatten(rewrite(body, lambda node: [map_bodies(node, flatten)]))

    def is_free(one, other):
        changed = written(one) - {loop.var for loop in every(Loop, one)}
        is_plain = not every(Effect, one) and not escaping_jumps(one) and outermost_loops(Sequence((one,), id=0))
        return is_plain and changed.isdisjoint(touched(other, program.containers))

    rows = [pair for each in every(Sequence, flat(program.body)) for pair in pairwise(each.children)]
    if not (pairs := [(one, other) for one, other in rows if is_free(one, other) and is_free(other, one)]):
        return None
    one, other = random.choice(pairs)
    swap = {one.id: other, other.id: one}
    return replace(program, body=rewrite(flat(program.body), lambda node: [swap.get(node.id, node)]))


def with_other_constant(program, random):
    def numbers(tasklet):
        return [each for each in subexpressions(tasklet.value) if isinstance(each, Const) and each.dtype.is_float]

    if not (tasklets := [each for each in every(Tasklet, program.body) if numbers(each)]):
        return None
    old = random.choice(numbers(tasklet := random.choice(tasklets)))

    def changed(expr):
        return const(old.value + 0.375, old.dtype) if expr is old else map_parts(expr, changed)

    edited = replace(tasklet, value=changed(tasklet.value))
    return replace(program, body=map_operations(program.body, lambda each: edited if each is tasklet else each))


def schedule_of(program, file=OLD, names=None, by_source=True):
    """The loops and operations that stem from the file: which they are, how they nest, and how they run."""
    known = {name: (names or {}).get(name, name) for name in program.arguments}

    def of(node):
        inner = sorted(part for child in children(node) for part in of(child))
        if isinstance(node, Operation) and _file_of(node, program) == file:
            if by_source:
                return [repr((type(node).__name__, node.source and node.source.line, known.get(node.target.name)))]
            # One export may write an array through a copy, and another directly.
            reads = sorted(name for name in mentioned(node) - written(node) if name in known)
            return [repr((type(node).__name__, reads))] * (not isinstance(node, Copy))
        if isinstance(node, Loop) and inner:
            step = node.step.value if isinstance(node.step, Const) else None
            return [repr((node.kind, node.schedule, step, node.lanes, node.unroll)) + f"[{', '.join(inner)}]"]
        return [f"{type(node).__name__}[{', '.join(inner)}]"] if isinstance(node, While | If) and inner else inner

    return of(program.body)


def _file_of(operation, program):
    """A step may make an operation that has no source."""
    if operation.source:
        return NEW if operation.source.file == NEW else OLD
    return NEW if any(name.startswith("twin_") for name in touched(operation, program.containers)) else OLD


def replayed(program, recipe):
    return replay(program, parse_recipe(recipe, "recipe")).program


def verdict(edited, recipe, wanted, names=None):
    """What is new may only be changed by the steps that act on the whole program."""
    try:
        result = replayed(edited, recipe)
    except SdfgError as error:
        return STOPPED, str(error)
    alone = edited
    if any(node.source and node.source.file == NEW for node in walk(edited.body)):
        for step in (step for step in recipe if "targets" not in step):
            alone = replay(alone, parse_recipe([step], "recipe"), skip_inapplicable=True).program
    is_left_alone = schedule_of(result, NEW) == schedule_of(alone, NEW)
    is_same = schedule_of(result, OLD, names) == schedule_of(wanted)
    return (SAME, "") if is_same and is_left_alone else (WRONG, "another schedule" if is_left_alone else "a new nest")


def trials(done, random):
    """For a program with a history whose origin is `tagged`: each kind of edit, its verdict, and any message."""
    origin, recipe = done.history.origin, recipe_of(done)
    is_numbered = any(name.startswith("__tmp") for name in origin.containers)

    def after(edited, recipe=recipe, names=None):
        edited = renumbered(edited, random)
        return verdict(with_numbered_temporaries(edited) if is_numbered and not names else edited, recipe, done, names)

    yield "inserted statement", *after(with_statement(origin, random))
    yield "inserted twin", *after(with_twin(origin, random))
    yield "inserted twin", *after(with_twin(origin, random, 0, keeps_inputs=True))
    # The recipe is recorded anew beside a twin, which is then removed or moved.
    seed = random.random()
    first, last = (with_twin(origin, type(random)(seed), at) for at in (0, len(origin.body.children)))
    try:
        beside = recipe_of(replayed(renumbered(first, random), recipe))
    except SdfgError as error:
        yield "removed twin", STOPPED, str(error)
    else:
        yield "removed twin", *after(origin, beside)
        yield "reordered", *after(last, beside)
    if swapped := with_two_swapped(origin, random):
        yield "reordered", *after(swapped)
    fresh = [f"name{at}" for at in range(len(origin.containers))]
    names = dict(zip(origin.containers, random.sample(fresh, len(fresh)), strict=True))
    some = {name: names[name] for name in random.sample(list(names), len(names) // 2)}
    for each in (names, some):
        yield "renamed", *after(with_names(origin, each), names={new: old for old, new in each.items()})
    if edited := with_other_constant(origin, random):
        yield "changed constant", *after(edited)


def decoy_trial(done, random):
    """A target gives way to a twin on other arrays. The replay must stop, and skipping must leave the twin alone."""
    origin, recipe = done.history.origin, recipe_of(done)
    named = {int(key) for step in recipe for key, entry in step.get("targets", {}).items() if key.isdigit()}
    if not (nests := [nest for nest in nests_of(origin) if nest.id in named and nest in outermost_loops(origin.body)]):
        return None
    twin = twin_of(nest := random.choice(nests), origin, keeps_inputs=False)
    body = rewrite(origin.body, lambda node: list(twin.body.children) if node.id == nest.id else [node])
    outcome, message = verdict(renumbered(replace(twin, body=body), random), recipe, done)
    return (STOPPED, message) if outcome == STOPPED else (WRONG, "it went on without its target")
