"""Locations and the device, which jobs need and no result depends on."""

from dataclasses import dataclass
from pathlib import Path

from dgflow.core.names import slug
from dgflow.data.example import ReadingOptions
from dgflow.data.fetch.source import Source


@dataclass(frozen=True)
class DatasetRuntime:
    path: Path | None
    reading: ReadingOptions
    classes: int | None
    sources: list[Source]


@dataclass(frozen=True)
class BackboneRuntime:
    path: Path | None
    batch_size: int | None


@dataclass(frozen=True)
class RuntimeConfig:
    data_dir: Path
    device: str
    datasets: dict[str, DatasetRuntime]
    backbones: dict[str, BackboneRuntime]
    algorithms: dict[str, Path]
    deterministic: bool = True
    image_cache_gb: float = 4

    def downloads(self, dataset: str) -> Path:
        return self.data_dir / slug(dataset)
