"""The entries that name a dataset, a backbone or a user's own algorithm."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from dgflow.config.base import Count, Name, Positive, Strict

Role = Literal["domain", "label", "group", "id", "path", "image", "features"]


class PublishedFile(Strict):
    name: Annotated[str, Field(pattern=r"^[^/\\.][^/\\]*$")]
    urls: list[str] = []
    md5: str | None = None
    sha256: str | None = None
    size: Count | None = None


class Source(Strict):
    via: Literal["http", "drive", "huggingface"] = "http"
    repo: str | None = None
    revision: str = "main"
    files: list[PublishedFile] = []

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (self.repo if self.via == "huggingface" else self.files):
            raise ValueError("a source needs `files`, or `repo` if it is via huggingface")
        return self


class Dataset(Strict):
    path: Name | None = None
    columns: dict[Role, Name] = {}
    ignore_columns: list[Name] = []
    decimal: Literal[".", ","] | None = None
    rename: dict[Name, Name] = {}
    bad_images: Literal["stop", "skip", "salvage"] = "stop"

    format: Literal["auto", "mnist", "mlxtend", "camera_traps"] = "auto"
    folder: str | None = None
    domains: dict[Name, Count | None] = {}
    classes: Count | None = None
    sources: list[Source] = []

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        if not self.path and not (self.domains and (self.sources or self.format == "mlxtend")):
            raise ValueError("a dataset needs a `path`, or else `sources` and `domains`")
        return self

    def reading(self) -> dict[str, Any]:
        """The settings of a `dgflow.data.example.Reading`."""
        names = {"format", "folder", "domains", "columns", "ignore_columns", "decimal", "rename"}
        return self.model_dump(include=names) | {"ignore_columns": sorted(self.ignore_columns)}


class Backbone(Strict):
    library: Literal["raw", "torchvision", "timm", "transformers"]
    model: Name | None = None
    weights: Name = "IMAGENET1K_V1"
    revision: Name = "main"
    path: Name | None = None
    image_size: Annotated[int, Field(ge=1, le=4096)] = 224
    mean: tuple[float, float, float] | None = None
    std: tuple[Positive, Positive, Positive] | None = None
    pooling: Literal["class_token", "mean"] = "class_token"
    batch_size: Count | None = None

    @model_validator(mode="after")
    def _names_a_model(self) -> Self:
        folder_suffices = self.library == "transformers" and self.path
        if self.library != "raw" and not (self.model or folder_suffices):
            raise ValueError(f"a {self.library} backbone needs `model`")
        return self


class OwnAlgorithm(Strict):
    path: Name
