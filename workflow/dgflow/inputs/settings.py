"""The schema of the config's `datasets` and `backbones`. See docs/reference/configuration.md."""

import codecs
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dgflow.backbones.description import LIBRARIES_WITHOUT_WEIGHTS, MAX_SIZE, Check
from dgflow.core.names import tidy
from dgflow.core.schema import ChoicesOrNone, Count, Name, Positive, Strict
from dgflow.core.typed_json import decode
from dgflow.data.example import EVERY_COLUMN, OverridableError, ReadingOptions
from dgflow.data.fetch.source import Source
from dgflow.data.readers.layout import PathPattern
from dgflow.jobs.runtime import BackboneRuntime, DatasetRuntime


def _normalize_encoding(name: str) -> str:
    """Return the standard name of a text encoding, or raise if Python does not know it."""
    try:
        # Unlike `codecs.lookup`, this also rejects codecs that are not for text, such as base64.
        "".encode(name)
    except LookupError:
        raise ValueError(
            f"'{name}' is not a text encoding that Python knows. Examples are utf-8, gbk and cp1251"
        ) from None
    standard_name = codecs.lookup(name).name
    # The readers know UTF-8 by this one name, with or without a byte order mark.
    if standard_name in ("utf-8", "utf-8-sig"):
        return "utf_8"
    return standard_name


def _check_layout(layout: str) -> str:
    """Return a path pattern such as `{domain}/{label}/*`, or raise if it is not valid."""
    return PathPattern(layout).pattern


def _check_pixel_range(pixel_range: tuple[float, float]) -> tuple[float, float]:
    black, white = pixel_range
    if black >= white:
        raise ValueError("should be [black, white], with black below white, such as [0, 4095]")
    return pixel_range


def _key_by_column(missing: object) -> object:
    """Turn `missing: [-9999]` into the mapping `{"*": [-9999]}`, which means the same."""
    if isinstance(missing, dict):
        return missing
    return {EVERY_COLUMN: missing} if missing != [] else {}


def _expand_path(path: str | None) -> Path | None:
    return Path(path).expanduser() if path else None


Role = Literal["domain", "label", "group", "id", "path", "image", "features", "text"]
"""The meanings that a column of a table can have."""

NameOrEmpty = Annotated[str, AfterValidator(tidy)]

MissingValues = Annotated[dict[Name, ChoicesOrNone[Name]], BeforeValidator(_key_by_column)]
"""The values that mean "missing", keyed by the name of their column or by `EVERY_COLUMN`."""


class FileEntry(Strict):
    """One file to download, with its addresses and what is needed to verify it."""

    name: Annotated[str, Field(pattern=r"^[^/\\.][^/\\]*$")]
    """The name has no slash and no leading dot, so the file stays in the download folder."""
    urls: list[str] = []
    md5: str | None = None
    sha256: str | None = None
    size: Count | None = None


class SourceEntry(Strict):
    """One place from which a dataset can be downloaded."""

    via: Literal["http", "drive", "huggingface"] = "http"
    repo: str | None = None
    revision: str = "main"
    files: list[FileEntry] = []

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        required = self.repo if self.via == "huggingface" else self.files
        if not required:
            raise ValueError("a source needs `files`, or `repo` if it has `via: huggingface`")
        return self


class DatasetEntry(Strict):
    """One entry of the config's `datasets`, which says where the data is and how to read it."""

    path: Name | None = None
    layout: Annotated[Name, AfterValidator(_check_layout)] | None = None
    columns: dict[Role, Name] = {}
    task: Literal["auto", "classification", "regression"] = "auto"
    period: Literal["year", "quarter", "month"] | None = None
    ignore_columns: list[NameOrEmpty] = []
    keep_columns: list[Name] = []
    categorical: ChoicesOrNone[Name] = []
    missing: MissingValues = {}
    day_first: bool | None = None
    ignore_files: list[Name] = []
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[Name, AfterValidator(_normalize_encoding)] | None = None
    rename: dict[Name, Name] = {}
    ignore_classes: ChoicesOrNone[NameOrEmpty] = []
    ignore_domains: ChoicesOrNone[NameOrEmpty] = []
    duplicates: Literal["keep", "drop", "allow"] = "keep"
    pixel_range: Annotated[tuple[float, float], AfterValidator(_check_pixel_range)] | None = None
    accept: ChoicesOrNone[OverridableError] = []
    bad_images: Literal["stop", "skip", "salvage"] = "stop"

    # The remaining keys describe a benchmark that dgflow downloads.
    format: Literal["auto", "mnist", "mlxtend", "camera_traps"] = "auto"
    folder: str | None = None
    domains: dict[Name, Count | None] = {}
    other_totals: list[Count] = []
    classes: Count | None = None
    sources: list[SourceEntry] = []

    @model_validator(mode="after")
    def _check_location(self) -> Self:
        # The digits of the format `mlxtend` come with that library, so they need no source.
        is_obtainable = bool(self.sources) or self.format == "mlxtend"
        if self.path or (is_obtainable and self.domains):
            return self
        raise ValueError("a dataset needs a `path`, or else `sources` and `domains`")

    def runtime(self) -> DatasetRuntime:
        """Return this entry as plain dataclasses, which jobs can read without pydantic."""
        values = self.model_dump()
        values["ignore_columns"] = sorted(self.ignore_columns)
        reading = decode(ReadingOptions, values)
        sources = [decode(Source, source.model_dump()) for source in self.sources]
        return DatasetRuntime(_expand_path(self.path), reading, self.classes, sources)


_LOCATING_KEYS = ("path", "format", "folder", "domains", "other_totals", "classes", "sources")
READING_SETTINGS = [key for key in DatasetEntry.model_fields if key not in _LOCATING_KEYS]
"""The keys that say how to read a user's dataset. Each is also a flag and a keyword argument."""


class BackboneEntry(Strict):
    """One entry of the config's `backbones`, which says how inputs become feature vectors."""

    library: Literal["raw", "torchvision", "timm", "transformers", "tfidf", "sentence_transformers"]
    model: Name | None = None
    weights: Name = "IMAGENET1K_V1"
    revision: Name = "main"
    path: Name | None = None
    image_size: Annotated[int, Field(ge=1, le=MAX_SIZE)] | None = None
    mean: tuple[float, float, float] | None = None
    std: tuple[Positive, Positive, Positive] | None = None
    pooling: Literal["class_token", "mean", "max", "last_token"] | None = None
    prefix: str | None = None
    max_tokens: Count | None = None
    batch_size: Count | None = None
    accept: ChoicesOrNone[Check] = []

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        if self.model or self.library in LIBRARIES_WITHOUT_WEIGHTS:
            return self
        # A folder that these libraries saved describes its own architecture.
        if self.library in ("transformers", "sentence_transformers") and self.path:
            return self
        raise ValueError(f"a {self.library} backbone needs `model`")

    @model_validator(mode="after")
    def _check_settings_apply(self) -> Self:
        image_settings = ["image_size", "mean", "std"]
        text_settings = ["prefix", "max_tokens"]
        if self.library == "sentence_transformers":
            unused = image_settings
        elif self.library == "tfidf":
            unused = ["model", "path", "pooling", *image_settings, *text_settings]
        else:
            unused = text_settings
            if self.pooling in ("max", "last_token"):
                raise ValueError(f"only a sentence encoder can have `pooling: {self.pooling}`")
        for name in unused:
            if getattr(self, name) is not None:
                raise ValueError(f"`{name}` does not apply to a {self.library} backbone")
        return self

    def checks(self) -> list[str]:
        """Return the problems that stop a run, which are those that the user has not accepted."""
        return [check for check in get_args(Check) if check not in self.accept]

    def runtime(self) -> BackboneRuntime:
        """Return the settings that jobs need to run the backbone, but that decide no result."""
        return BackboneRuntime(_expand_path(self.path), self.batch_size)
