"""A program under comparison, with the two builds of it that run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from sdfgtool.analysis.kernels import cooperates
from sdfgtool.backends.interface import CompilingBackend, backend_named
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ZERO
from sdfgtool.ir.nodes import Program
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.executable import launcher_for
from sdfgtool.runtime.prefilling import prefilled
from sdfgtool.verification.running import Runner
from sdfgtool.verification.tracing import Tracer


@dataclass(frozen=True)
class Setting:
    """How the programs run. `is_large` says that the inputs are, and `twice` that each gets a second call."""

    backend: str
    emulate: bool = False
    is_large: bool = False
    twice: bool = False

    def for_reference(self, program: Program) -> Setting:
        """What GPU code is compared with runs on the CPU, unless it needs a GPU's threads."""
        chosen = backend_named(self.backend)
        is_on_cpu = isinstance(chosen, CompilingBackend) and chosen.is_for_gpu and not cooperates(program.body)
        return replace(self, backend="cpu", emulate=False) if is_on_cpu else self


class Subject:
    """Each build is made when it is first needed. If it `is_traced`, the tracer runs first and checks accesses."""

    def __init__(self, program: Program, setting: Setting, is_traced: bool = True) -> None:
        self.program, self.setting = program, setting
        self.can_be_traced = not cooperates(program.body)
        self.is_traced = is_traced and self.can_be_traced
        self.signature = Signature(program, checks_uses=not self.is_traced)

    @cached_property
    def run(self) -> Runner:
        setting = self.setting
        return Runner(
            self.signature,
            launcher_for(self.program, setting.backend, setting.emulate),
            setting.twice,
            setting.is_large,
        )

    @cached_property
    def strict(self) -> Subject:
        """The same, with each operation rounded."""
        return Subject(replace(self.program, strict_fp=True), self.setting, self.is_traced)

    @cached_property
    def zeroed(self) -> Subject:
        """The same, with zeros in all memory that starts undefined."""
        draft, program = Draft(self.program), self.program
        body = prefilled(program.body, dict.fromkeys(program.containers.keys() - set(program.arguments), ZERO), draft)
        return Subject(draft.finish(body), self.setting, self.is_traced)

    @cached_property
    def tracer(self) -> Tracer:
        return Tracer(self.program, self.setting.backend == "interpret", self.setting.is_large, self.setting.twice)
