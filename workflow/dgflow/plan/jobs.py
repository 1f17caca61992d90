"""The jobs of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dgflow.core.digest import canonical_json, digest
from dgflow.core.errors import DgflowError
from dgflow.core.layout import PACKAGE
from dgflow.core.limits import JOBS_PER_RUN
from dgflow.plan.code import code_digest


@dataclass(frozen=True)
class Cost:
    """What a first attempt asks for. GPU work takes `gpu_minutes` where there is a GPU."""

    mem_mb: float = 2000
    minutes: float = 20
    gpu_minutes: float | None = None


@dataclass(frozen=True, eq=False)
class Job:
    stage: str
    output: str
    """Its path; the last of them, if it is written in several formats."""
    settings: Mapping[str, Any]
    inputs: Sequence[str]
    key: str
    """A digest of all that the result depends on: code, settings, and the keys of its inputs."""
    cost: Cost

    def order(self) -> str:
        """The one tracked parameter of the job, which is also all that the job is told."""
        return canonical_json({"stage": self.stage, "key": self.key, "settings": self.settings})


class Jobs(dict[str, Job]):
    """Jobs by output."""

    def add(
        self,
        stage: str,
        output: str,
        settings: Mapping[str, Any],
        after: Sequence[Job] = (),
        *,
        cost: Cost | None = None,
        code: Sequence[Path] = (),
    ) -> Job:
        """Adds a job. `code` is what it loads by name, beyond its stage's imports."""
        require_few(len(self) + 1)
        source = code_digest(PACKAGE / "stages" / f"{stage}.py", *code)
        key = digest(stage, source, settings, [job.key for job in after])
        inputs = [job.output for job in after]
        self[output] = Job(stage, output, settings, inputs, key, cost or Cost())
        return self[output]


def require_few(jobs: int) -> None:
    if jobs > JOBS_PER_RUN:
        raise DgflowError(
            f"this config needs more than the limit of {JOBS_PER_RUN:,} jobs. "
            "Run fewer seeds, trials or held-out domains at a time."
        )
