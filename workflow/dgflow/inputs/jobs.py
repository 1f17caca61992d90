"""The specs of these jobs, and what they write."""

from dataclasses import dataclass, field

from dgflow.backbones.description import MODULES, Encoding, Origin, Weights
from dgflow.data.example import Mending, ReadingOptions
from dgflow.data.fetch.source import RemoteFile, Source
from dgflow.jobs.index import IndexFiles
from dgflow.jobs.job import Spec
from dgflow.jobs.record import Record


@dataclass(frozen=True)
class DownloadDataset(Spec):
    KIND = "download"
    OUTPUTS = ("results/downloads/{dataset}.json",)
    RUN = "dgflow.inputs.examples:download_dataset"

    sources: list[Source]
    """Without their addresses: any mirror gives the same files."""


@dataclass(frozen=True)
class Download(Record):
    files: list[RemoteFile]
    verified: bool
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ListDomain(Spec):
    KIND = "manifest"
    OUTPUTS = ("results/manifests/{dataset}/{domain}.parquet",)

    domain: str
    bad_images: str
    fingerprint: str | None = None
    """Of a user's examples. Those of a download follow from its files and `reading`."""
    reading: ReadingOptions | None = None
    feature_names: tuple[str, ...] = ()
    pixel_range: tuple[float, ...] | None = None
    """Only for salvaging, which stores an image as it was decoded."""


@dataclass(frozen=True)
class Manifest(Record):
    settings: ListDomain
    verified: bool
    mended: list[Mending] = field(default_factory=list)
    rows: int = 0
    warnings: list[str] = field(default_factory=list)
    """With `notes`, of a download. Planning finds those of a user's own data."""
    notes: list[str] = field(default_factory=list)


class ListDomains(IndexFiles):
    """Its parts are the dataset's `ListDomain` jobs, which one pass over the data serves."""

    OUTPUTS = ("results/indexes/manifests/{dataset}.json",)
    RUN = "dgflow.inputs.examples:list_domains"


@dataclass(frozen=True)
class FetchWeights(Spec):
    KIND = "weights"
    OUTPUTS = ("results/weights/{backbone}.json",)
    RUN = "dgflow.inputs.features:fetch"
    RESOLVES = True

    origin: Origin
    sha256: str | None
    """Of the user's own file."""

    @property
    def libraries(self) -> tuple[str, ...]:
        return () if self.origin.library == "transformers" else MODULES[self.origin.library]


@dataclass(frozen=True)
class FetchedWeights(Record):
    weights: Weights
    identity: str
    knows_families: bool = False
    """False if features may have been made from them at `Encoding.recipe` 1."""


@dataclass(frozen=True)
class ExtractFeatures(Spec):
    KIND = "features"
    OUTPUTS = ("results/features/{dataset}/{backbone}/{domain}.parquet",)
    RUN = "dgflow.inputs.features:extract"

    encoding: Encoding

    @property
    def libraries(self) -> tuple[str, ...]:
        return MODULES[self.encoding.library]


@dataclass(frozen=True)
class Extraction(Record):
    settings: ExtractFeatures
    weights: Weights | None
    device: str
    feature_names: tuple[str, ...]


class IndexFeatures(IndexFiles):
    OUTPUTS = ("results/indexes/features/{dataset}/{backbone}.json",)


class IndexSubset(IndexFiles):
    """Some domains' features or manifests, for jobs that must not depend on the others."""

    OUTPUTS = ("results/indexes/subsets/{dataset}/{subset}.json",)
