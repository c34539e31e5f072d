"""Foreign code gets its effects where it is read, and files keep them."""

import json

import pytest

import sdfgtool as api
from sdfgtool.errors import InvalidProgram
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Effect
from sdfgtool.ir.tree import every
from support import parse


def program(statement):
    return parse(f'def f(A: int64[1]):\n    Q: array(int64[1], storage="stream")\n    n: int64\n    {statement}')


@pytest.mark.parametrize(
    ("statement", "effects"),
    [
        ("foreign('a = 1; // Not threadIdx.x', outputs={'a': A[0]})", set()),
        ("foreign('a = threadIdx.x;', outputs={'a': A[0]})", {"gpu_threads"}),
        ("foreign('static int n; a = n++;', outputs={'a': A[0]}, effects=[])", {"static_state"}),
        ("foreign('static int n; log(n++);', effects=['outside'])", {"outside", "static_state"}),
        ("foreign('WAIT;', effects=['gpu_threads'])", {"gpu_threads"}),
        ("foreign('log();', outputs={'': n})", {"outside"}),
        ("foreign('static', outputs={'a': A[0]}, library='my.Node')", set()),
        ("push(Q[0], 1)", {"queue", "allocates"}),
        ("pop(Q[0], A[0], n)", {"queue"}),
    ],
)
@pytest.mark.parametrize("form", ["text", "native"])
def test_effects_are_declared_and_stored(statement, effects, form):
    read = program(statement)
    for each in (read, files.read(files.write(read, form), "test")):
        assert [node.effects for node in every(Effect, each.body)] == [effects]


@pytest.mark.parametrize("stated", ["['outsde']", "['queue']", "[1]", "None"])
def test_an_unknown_effect_is_refused_with_the_choices(stated):
    with pytest.raises(InvalidProgram, match="expected one of 'outside', 'static_state', 'gpu_threads', found"):
        program(f"foreign('', effects={stated})")


@pytest.mark.parametrize(
    ("statement", "effects", "message"),
    [
        ("foreign('')", ["queue"], "foreign code cannot have the effect queue"),
        ("foreign('')", ["loud"], "expected one of outside"),
        ("push(Q[0], 1)", ["allocates"], "the effects of a push cannot be changed"),
    ],
)
def test_a_native_file_cannot_declare_what_does_not_fit(statement, effects, message):
    document = json.loads(files.write(program(statement), "native"))
    document["body"]["children"][0]["effects"] = effects
    with pytest.raises(InvalidProgram, match=message):
        api.loads(json.dumps(document))
