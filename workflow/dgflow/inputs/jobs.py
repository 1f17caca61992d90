"""Define the specs of the jobs that prepare inputs, and the records that they write."""

from dataclasses import dataclass, field
from typing import Self

from dgflow.backbones.description import MODULES, Encoding, Origin, Weights
from dgflow.core.typed_json import decode
from dgflow.data.columns import Column
from dgflow.data.example import ReadingOptions, UnreadableImageRecord
from dgflow.data.fetch.source import RemoteFile, Source
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import IndexFiles
from dgflow.jobs.job import Spec
from dgflow.jobs.record import Record


@dataclass(frozen=True)
class DownloadDataset(Spec):
    """This job downloads a dataset's files into the data folder."""

    KIND = "download"
    OUTPUTS = ("results/downloads/{dataset}.json",)
    RUN = "dgflow.inputs.examples:download_dataset"

    sources: list[Source]
    """These have no URLs, because any mirror gives the same files."""


@dataclass(frozen=True)
class Download(Record):
    """This receipt lists the downloaded files, and says if known checksums matched them."""

    files: list[RemoteFile]
    verified: bool
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ListDomain(Spec):
    """This job writes one domain's manifest. It runs as a part of `ListDomains`."""

    KIND = "manifest"
    OUTPUTS = ("results/manifests/{dataset}/{domain}.parquet",)

    domain: str
    bad_images: str
    fingerprint: str | None = None
    """This hashes a user's examples. A download has none: its files and `reading` decide them."""
    reading: ReadingOptions | None = None
    feature_names: tuple[str, ...] = ()
    pixel_range: tuple[float, ...] | None = None
    """This is set only for `bad_images: salvage`, which stores an image as it was decoded."""
    feature_types: tuple[str, ...] = ()
    """This is set only for a table that has categories or dates."""
    text_columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Manifest(Record):
    """A manifest lists one domain's checked examples. These fields are in its header."""

    settings: ListDomain
    verified: bool
    mended: list[UnreadableImageRecord] = field(default_factory=list)
    rows: int = 0
    warnings: list[str] = field(default_factory=list)
    """Only a download has warnings and notes here. For a user's data, planning finds them."""
    notes: list[str] = field(default_factory=list)
    columns: tuple[Column, ...] = ()
    """These are listed only for a table that has categories or dates."""

    @classmethod
    def for_job(cls, context: JobContext, notes: list[str]) -> Self:
        """Return the header of the manifest that a job writes. Only a download keeps `notes`."""
        spec = decode(ListDomain, context.request.spec)
        downloads = [Download.read(receipt) for receipt in context.inputs("download")]
        is_verified = all(download.verified for download in downloads)
        is_users_data = spec.fingerprint is not None
        if is_users_data:
            return cls(spec, is_verified)
        warnings = [warning for download in downloads for warning in download.warnings]
        return cls(spec, is_verified, warnings=warnings, notes=notes)


class ListDomains(IndexFiles):
    """This job reads a dataset once, runs its `ListDomain` parts, and lists their manifests."""

    OUTPUTS = ("results/indexes/manifests/{dataset}.json",)
    RUN = "dgflow.inputs.examples:list_domains"


@dataclass(frozen=True)
class FetchWeights(Spec):
    """This job downloads a backbone's weights, and finds out exactly which ones they are."""

    KIND = "weights"
    OUTPUTS = ("results/weights/{backbone}.json",)
    RUN = "dgflow.inputs.features:fetch"
    RESOLVES = True

    origin: Origin
    sha256: str | None
    """This is the hash of the user's own weights, or None if they are downloaded."""

    @property
    def libraries(self) -> tuple[str, ...]:
        needs_only_the_hub = self.origin.library in ("transformers", "sentence_transformers")
        return () if needs_only_the_hub else MODULES[self.origin.library]


@dataclass(frozen=True)
class FetchedWeights(Record):
    """This receipt identifies the weights that were fetched."""

    weights: Weights
    identity: str
    knows_families: bool = False
    """This is False in older receipts, which `dgflow.migrate.recipes` needs to recognise."""
    knows_sizes: bool = False
    """This is False if the release that wrote the receipt ran every backbone at 224 pixels."""


@dataclass(frozen=True)
class ExtractFeatures(Spec):
    """This job computes the features of one domain with one backbone."""

    KIND = "features"
    OUTPUTS = ("results/features/{dataset}/{backbone}/{domain}.parquet",)
    RUN = "dgflow.inputs.features:extract"

    encoding: Encoding

    @property
    def libraries(self) -> tuple[str, ...]:
        return MODULES[self.encoding.library]


@dataclass(frozen=True)
class Extraction(Record):
    """These fields are in the header of a file of features."""

    settings: ExtractFeatures
    weights: Weights | None
    device: str
    feature_names: tuple[str, ...]
    probe: list[float] = field(default_factory=list)
    """These are features of a fixed example (see `dgflow.backbones.probe`). A table has none."""
    columns: tuple[Column, ...] = ()
    """These are listed only for a table that has categories or dates."""
    text_columns: tuple[str, ...] = ()
    """These are the columns that the backbone read as text."""
    embedding_width: int = 0
    """A sentence encoder gives this many features, which follow the cells of any other columns."""
    max_tokens: int | None = None
    n_cut_texts: int = 0
    """This many texts were longer than the encoder's `max_tokens`, and were cut short."""


@dataclass(frozen=True)
class JoinFeatures(Spec):
    """This job joins the features that several backbones gave for one domain."""

    KIND = "joined_features"
    OUTPUTS = ExtractFeatures.OUTPUTS
    RUN = "dgflow.inputs.joined_features:join"
    DERIVED = True

    backbones: tuple[str, ...]
    part_keys: tuple[str, ...]
    """These are the planned keys of its inputs, whose order would not be in its key otherwise."""


@dataclass(frozen=True)
class FeatureFile(Record):
    """These fields can be read from any file of features, whether extracted or joined."""

    feature_names: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    embedding_width: int = 0
    parts: dict[str, Extraction] = field(default_factory=dict)
    """A joined file maps each backbone's name to the header of its features, in their order."""
    rows: int = 0


class IndexFeatures(IndexFiles):
    """This job lists the feature files of all domains of a dataset."""

    OUTPUTS = ("results/indexes/features/{dataset}/{backbone}.json",)
    RUN = "dgflow.inputs.indexes:index_domains"


class IndexSubset(IndexFiles):
    """This job lists some domains' features or manifests, for runs that must ignore the others."""

    OUTPUTS = ("results/indexes/subsets/{dataset}/{subset}.json",)
    RUN = "dgflow.inputs.indexes:index_domains"
