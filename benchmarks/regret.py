"""Times all candidates of generated nests, to see how far the model's pick is from the best of them."""

import argparse
import statistics
from dataclasses import replace

import numpy as np
from nests import nests

from sdfgtool.formats import files
from sdfgtool.ir.algebra import evaluate
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import target_for
from sdfgtool.runtime.executable import launcher_for
from sdfgtool.runtime.timing import Stopwatch

ROUNDS, CLOSE, FAR_BEHIND = 5, 1.15, 2


def candidates_of(nest):
    """By name, the programs that have competed. The pick comes first."""
    program, met = files.read(nest.text.encode(), "nest"), []
    target = replace(target_for(nest.sizes), observer=lambda programs, _: met.extend(programs.items()))
    distinct = {}
    for name, each in [("the pick", optimize(program, target).program), *reversed(met)]:
        distinct.setdefault(files.write(replace(each, history=None), "text"), (name, each))
    return list(distinct.values())


def arguments_for(program, sizes):
    chance, arguments = np.random.default_rng(0), {}
    for container in map(program.containers.get, program.arguments):
        shape, dtype = [evaluate(extent, sizes) for extent in container.shape], str(container.dtype)
        if not shape:
            arguments[container.name] = np.dtype(dtype).type(sizes[container.name])
        elif container.dtype.is_integer:  # Neighbours in a mesh.
            near = np.arange(shape[0])[:, None] + chance.integers(-200, 200, shape)
            arguments[container.name] = near.clip(0, shape[0] - 1).astype(dtype)
        else:
            arguments[container.name] = chance.random(shape, dtype)
    return arguments


def milliseconds(launchers, arguments):
    """The best call of each, in turns. What is far behind after two rounds is out."""
    originals = {name: each.copy("K") for name, each in arguments.items() if np.ndim(each)}
    watches = [Stopwatch(launcher, arguments, originals) for launcher in launchers]
    best = [watch.sample().milliseconds for watch in watches]
    for turn in range(ROUNDS):
        for at, watch in enumerate(watches):
            if not turn or best[at] < FAR_BEHIND * min(best):
                best[at] = min(best[at], *(watch.sample().milliseconds for _ in range(1 if best[at] > 1 else 10)))
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nests", type=int, default=100, help="how many that have a choice")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only-builds", action="store_true", help="fill the cache, and time nothing")
    options = parser.parse_args()
    contests = []
    for nest in nests(2 * options.nests, options.seed):
        if len(contests) < options.nests and len(candidates := candidates_of(nest)) > 1:
            contests.append((nest, candidates, [launcher_for(program, "cpu") for _, program in candidates]))
    if options.only_builds:
        return
    regrets = []
    passes = [  # Far apart, so that a busy moment of the machine spoils only one.
        [
            milliseconds(launchers, arguments_for(candidates[0][1], nest.sizes))
            for nest, candidates, launchers in contests
        ]
        for _ in range(2)
    ]
    for (nest, candidates, _), *measured in zip(contests, *passes, strict=True):
        times = np.min(measured, axis=0)
        regrets.append(regret := times[0] / min(times))
        if regret > CLOSE:
            print(f"{nest.kind} at {nest.sizes}: {regret:.2f} times the time of {candidates[np.argmin(times)][0]}")
    count = sum(len(candidates) for _, candidates, _ in contests)
    print(f"{len(regrets)} nests, {count} candidates: {sum(each <= CLOSE for each in regrets)} picks are within 15%")
    print(f"regret: geometric mean {statistics.geometric_mean(regrets):.3f}, worst {max(regrets):.2f}")


if __name__ == "__main__":
    main()
