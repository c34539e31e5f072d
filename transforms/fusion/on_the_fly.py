from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from sdfgtool.errors import Refused
from sdfgtool.ir.nodes import Loop, Statement
from sdfgtool.ir.tree import mentioned, written
from sdfgtool.transforms.fusion.map_fusion import handed_over, later_statements
from sdfgtool.transforms.fusion.neighbours import lines
from sdfgtool.transforms.fusion.recomputing import recompute
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class OTFMapFusion(Step):
    """Computes a nest's results again where a later nest reads them, once for each offset, instead of loading them.

    Each iteration of the producer must make its own elements, from inputs that stay unchanged, and these must be all
    that the consumer reads. Values are converted to the array's type as before. The producer is removed once nothing
    needs its results. Without role 1, the consumer is the first later nest that uses them.
    """

    producer: Loop
    consumer: Loop | None = None

    RESULTS = {"loop": "the consumer"}

    def apply(self, context: Context) -> Outcome:
        program = context.program
        for consumer in [self.consumer] if self.consumer else later_statements(program, self.producer):
            if isinstance(consumer, Loop) and handed_over(self.producer, consumer, program):
                return Outcome(Context(recompute(context, self.producer, consumer)), {"loop": consumer.id})
        raise Refused(
            f"it writes no array that {f'loop {self.consumer.var}' if self.consumer else 'a later loop'} uses"
        )

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        """Each loop with those that last wrote the transient arrays that it reads."""
        program, found = context.program, []
        for line in lines(program.body):
            writers: dict[str, Statement] = {}
            for statement in line:
                if isinstance(statement, Loop):
                    read = mentioned(statement).difference(written(statement), program.arguments) & writers.keys()
                    sources = {
                        writers[name].id: writers[name] for name in sorted(read) if program.containers[name].shape
                    }
                    found += [cls(source, statement) for source in sources.values() if isinstance(source, Loop)]
                writers.update(dict.fromkeys(written(statement), statement))
        return found
