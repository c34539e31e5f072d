"""Records recipes, edits the programs, and counts how often a replay gives the same schedule.

Each folder of kernels has one for each, with dace2.sdfg and perhaps dace1.sdfg and dace2_raw.sdfg.
docs/performance.md gives the method. It fails below 95%, or if a replay ever gives another schedule without a message.
"""

import argparse
import json
import random
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from random_edits import (
    SAME,
    STOPPED,
    WRONG,
    decoy_trial,
    replayed,
    schedule_of,
    tagged,
    trials,
    with_numbered_temporaries,
)

from sdfgtool.api.recipes import find_recipe
from sdfgtool.errors import SdfgError
from sdfgtool.formats import files
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import target_for
from sdfgtool.transforms.graph.simplify import simplify
from sdfgtool.transforms.targets.recording import recipe_of

DECOY = "target replaced by a twin"
RECIPES = {
    "optimize": lambda program: optimize(program, target_for({})).program,
    "tile": lambda program: replayed(program, json.loads(find_recipe("tile"))),  # It does not start with Simplify.
}


def read(file):
    return files.read(file.read_bytes(), str(file))


def outcomes(kernel, scheduled, chance):
    program = tagged(read(kernel / "dace2.sdfg"))
    done = scheduled(with_numbered_temporaries(program) if chance.random() < 0.5 else program)
    if not any("targets" in step for step in recipe_of(done)):
        return
    yield from trials(done, chance)
    for file in (kernel / "dace1.sdfg", kernel / "dace2_raw.sdfg"):
        if file.exists():
            yield "another export", *export_verdict(read(file), done)
    if found := decoy_trial(done, chance):
        yield DECOY, *found


def export_verdict(other, done):
    """Exports differ in temporaries and library nodes, so what the steps change in each is compared."""

    def change(program):
        before, after = (
            Counter(schedule_of(simplify(each).program, by_source=False)) for each in (program.history.origin, program)
        )
        return after - before

    try:
        result = replayed(other, recipe_of(done))
    except SdfgError as error:
        return STOPPED, str(error)
    return (SAME, "") if change(result) == change(done) else (WRONG, "another schedule")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[Path(__file__).parents[1] / "examples"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a pattern for `KERNEL RECIPE`")
    options = parser.parse_args()
    counts = defaultdict(Counter)
    for kernel in sorted(file.parent for folder in options.folders for file in folder.glob("*/dace2.sdfg")):
        for name in (name for name in RECIPES if re.search(options.only, f"{kernel.name} {name}")):
            chance = random.Random(f"{options.seed} {kernel.name}")
            for edit, outcome, message in outcomes(kernel, RECIPES[name], chance):
                counts[edit][outcome] += 1
                if outcome != (STOPPED if edit == DECOY else SAME):
                    print(f"{kernel.name} {name}, {edit}: {outcome}: {message}", flush=True)
    total = sum((each for edit, each in counts.items() if edit != DECOY), Counter())
    print(f"\n{'edit':<26}{'same':>6}{'stopped':>9}{'wrong':>7}")
    for edit, each in [*sorted(counts.items(), key=lambda item: item[0] == DECOY), ("all but the last", total)]:
        print(f"{edit:<26}{each[SAME]:>6}{each[STOPPED]:>9}{each[WRONG]:>7}")
    return total[SAME] < 0.95 * total.total() or any(each[WRONG] for each in counts.values())


if __name__ == "__main__":
    sys.exit(main())
