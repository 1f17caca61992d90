"""One small file that stands for many, so that no job has to list them all."""

from dataclasses import dataclass
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.jobs.context import JobContext
from dgflow.jobs.job import Spec
from dgflow.jobs.record import Provenance, Record


@dataclass(frozen=True)
class IndexFiles(Spec):
    KIND = "index"
    RUN = "dgflow.jobs.index:write_index"
    DERIVED = True

    domains: tuple[str, ...] = ()
    """Of the files in turn, if there is one for each."""


@dataclass(frozen=True)
class Index(Record):
    settings: IndexFiles
    files: list[Path]

    @property
    def by_domain(self) -> dict[str, Path]:
        return dict(zip(self.settings.domains, self.files, strict=True))


def write_index(spec: IndexFiles, context: JobContext) -> None:
    files = context.inputs("files") or [part.outputs[0] for part in context.request.parts]
    headers = map(Provenance.read, files)
    if len({each.feature_precision for each in headers if each.kind == "features"}) > 1:
        raise DgflowError(
            f"{files[0].parent} has domains in float32 and in bfloat16, which would add a shift "
            "between them. Set `precision` to one of the two, and the others are extracted again."
        )
    context.write(Index(spec, files))
