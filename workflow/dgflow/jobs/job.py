"""A job: a spec, its inputs, and the key that its result must carry."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import ClassVar

from dgflow.core.digest import digest
from dgflow.core.errors import DgflowError
from dgflow.core.limits import JOBS_PER_RUN
from dgflow.core.names import slug
from dgflow.core.typed_json import encode

Inputs = Mapping[str, Sequence["Job"]]

SECONDS_AN_IMAGE = 0.06
"""The nominal forward pass of a backbone: ResNet-18's, at 224 pixels."""


@dataclass(frozen=True)
class Spec:
    """Everything that decides a result besides its inputs, and nothing that does not.

    A field at its default is not in the key, so a new field whose default is the old behaviour
    discards no result. For the same reason, a default never changes.
    """

    KIND: ClassVar[str]
    REVISION: ClassVar[int] = 1
    """Raised when the same spec and inputs would give another result, beyond rounding."""
    OUTPUTS: ClassVar[tuple[str, ...]]
    RUN: ClassVar[str]
    """The function that does the work, named so that planning need not import it."""
    DERIVED: ClassVar[bool] = False
    """Whether it is cheap, and so is made again if an input's numbers move under the same key."""
    RESOLVES: ClassVar[bool] = False
    """Whether its header's `identity` says what a moving name meant, for all later keys."""
    ONLY_IN: ClassVar[str] = ""
    """The target that makes it, if a whole run does not."""

    @property
    def libraries(self) -> tuple[str, ...]:
        """Slow imports that `RUN`'s module leaves until later; and torch, if the job needs it."""
        return ()


@dataclass(frozen=True)
class Names:
    """They say where a result and its sources are, and decide nothing."""

    experiment: str = ""
    dataset: str = ""
    backbone: str = ""


@dataclass(frozen=True)
class Cost:
    """What a first attempt asks for. GPU work takes `gpu_minutes` where there is a GPU."""

    mem_mb: float = 2000
    minutes: float = 20
    gpu_minutes: float | None = None
    can_share_gpu: bool = False
    seconds: float = 0.5
    """What it is expected to take on one nominal core: a virtual Xeon's, at 2 GHz."""
    disk_mb: float = 0.02


@dataclass(frozen=True, eq=False)
class Job:
    spec: Spec
    names: Names
    outputs: list[str]
    inputs: Inputs
    cost: Cost
    parts: Sequence["Job"] = ()
    """Jobs that it does in one process, and that Snakemake does not see."""
    on_demand: Inputs = field(default_factory=dict)
    """Likewise, but only those that it finds that it needs, and that are not done already."""
    precision: str = "auto"
    """What it must be computed in. `auto` leaves that to the job, and keeps any stored result."""

    @property
    def output(self) -> str:
        return self.outputs[0]

    @cached_property
    def upstream(self) -> list["Job"]:
        return [job for jobs in self.inputs.values() for job in jobs]

    @cached_property
    def planned_key(self) -> str:
        before = chain(self.upstream, self.parts, *self.on_demand.values())
        spec, keys = self.spec, sorted(job.planned_key for job in before)
        return digest(spec.KIND, spec.REVISION, encode(spec, sparse=True), keys)

    @cached_property
    def feature_precision(self) -> str:
        """Likewise, of the features that it is or that it rests on."""
        if self.spec.KIND == "features":
            return self.precision
        asked = (job.feature_precision for job in self.upstream)
        return next((each for each in asked if each != "auto"), "auto")

    @cached_property
    def resolvers(self) -> frozenset["Job"]:
        """The jobs before it that resolve a name."""
        own = frozenset(job for job in self.upstream if job.spec.RESOLVES)
        return own.union(*(job.resolvers for job in self.upstream))


def full_key(planned_key: str, identities: Iterable[str], precision: str | None) -> str:
    """Adds what only running can tell: which weights were fetched, and the device's precision."""
    return digest(planned_key, sorted(identities), precision)


def header_file(output: str) -> Path:
    """Tables, figures and pages have no room for a header, so theirs is kept aside."""
    if output.endswith((".json", ".npz", ".parquet")):
        return Path(output)
    return Path("results/.headers", f"{output.removeprefix('results/')}.json")


@dataclass
class Jobs:
    by_output: dict[str, Job] = field(default_factory=dict)

    def add(
        self,
        spec: Spec,
        names: Names,
        inputs: Inputs | None = None,
        *,
        cost: Cost | None = None,
        parts: Sequence[Job] = (),
        on_demand: Inputs | None = None,
        precision: str = "auto",
        **wildcards: object,
    ) -> Job:
        """`wildcards` fill the spec's output patterns, with the slugs of `names`."""
        require_few(len(self.by_output) + 1)
        slugs = {role: slug(name) for role, name in vars(names).items() if name}
        outputs = [pattern.format(**slugs, **wildcards) for pattern in spec.OUTPUTS]
        job = Job(
            spec, names, outputs, inputs or {}, cost or Cost(), parts, on_demand or {}, precision
        )
        self.by_output[job.output] = job
        return job

    def of(self, *specs: type[Spec]) -> list[Job]:
        return [job for job in self.by_output.values() if isinstance(job.spec, specs)]


def require_few(jobs: int) -> None:
    if jobs > JOBS_PER_RUN:
        raise DgflowError(
            f"this config needs more than the limit of {JOBS_PER_RUN:,} jobs. "
            "Run fewer seeds, trials or held-out domains at a time."
        )
