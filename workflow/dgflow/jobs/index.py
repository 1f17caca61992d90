"""Define the index, a small file that lists many others so that a job can have it as one input.

Without indexes every run would list every domain's features, and the size of the workflow would
grow with the square of the number of domains.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from dgflow.core.errors import DgflowError
from dgflow.jobs.context import JobContext
from dgflow.jobs.job import Spec
from dgflow.jobs.record import Provenance, Record

if TYPE_CHECKING:
    from dgflow.data.dataset import Dataset


@dataclass(frozen=True)
class IndexFiles(Spec):
    """This is the base class of the jobs that write an index."""

    KIND = "index"
    RUN = "dgflow.jobs.index:write_index"
    DERIVED = True

    domains: tuple[str, ...] = ()
    """If there is one file for each domain, this names the domains in the files' order."""
    links_digest: str = ""
    """This hashes the links among those domains' examples, and is empty if there are none."""
    task: str = "classification"
    decimal_mark: str = "."
    """The files hold labels as text. These two say whether and how to read them as numbers."""
    finds_links: bool = False
    """If this is set, the job itself finds the links, from these domains' examples alone.

    Planning judges what is a copy against the whole dataset, on which a forward split must not
    depend.
    """


@dataclass(frozen=True)
class Index(Record):
    """A stored index lists the paths of its files."""

    settings: IndexFiles
    files: list[Path]
    links: list[list[str]] = field(default_factory=list)
    """Each entry names the groups and content hashes of one set of linked examples."""

    @property
    def by_domain(self) -> dict[str, Path]:
        """Return each domain's file, keyed by the domain's name."""
        return dict(zip(self.settings.domains, self.files, strict=True))

    def read_dataset(self, domains: Sequence[str] | None = None) -> "Dataset":
        """Return the dataset whose manifests or feature files are listed, or some domains."""
        # This imports pyarrow, which is slow and which a job that only lists files does not need.
        from dgflow.data.dataset import Dataset

        files = self.by_domain
        if domains is not None:
            files = {domain: files[domain] for domain in domains}
        return Dataset.read(files, self.links, self.settings.task, self.settings.decimal_mark)


def write_index(spec: IndexFiles, context: JobContext, links: Sequence[list[str]] = ()) -> None:
    """Write an index of the job's inputs named `files`, or else of the outputs of its parts."""
    files = context.inputs("files") or [part.outputs[0] for part in context.request.parts]
    headers = [Provenance.read(file) for file in files]
    precisions = {header.feature_precision for header in headers if header.kind == "features"}
    if len(precisions) > 1:
        raise DgflowError(
            f"the features in {files[0].parent} are in float32 for some domains and in bfloat16 "
            "for others, which would look like a domain shift. Set `precision` to one of the two, "
            "and run again."
        )
    context.write(Index(spec, files, list(links)))
