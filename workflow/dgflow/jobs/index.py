"""One small file that stands for many, so that no job has to list them all."""

from dataclasses import dataclass
from pathlib import Path

from dgflow.jobs.job import Spec
from dgflow.jobs.record import Record
from dgflow.jobs.task import Task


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


def write_index(spec: IndexFiles, task: Task) -> None:
    task.write(Index(spec, task.inputs("files") or [part.outputs[0] for part in task.order.parts]))
