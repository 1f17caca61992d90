"""Define the part of the config that jobs need at run time but that is in no result's key.

Moving a dataset or changing the device therefore discards nothing.
"""

from dataclasses import dataclass
from pathlib import Path

from dgflow.core.names import slug
from dgflow.data.example import ReadingOptions
from dgflow.data.fetch.source import Source


@dataclass(frozen=True)
class DatasetRuntime:
    """This says how to read a dataset, which is at `path` or is downloaded from `sources`."""

    path: Path | None
    reading: ReadingOptions
    classes: int | None
    """A download must have this number of classes, if it is given."""
    sources: list[Source]


@dataclass(frozen=True)
class BackboneRuntime:
    """This holds the path of a backbone's local weights and its batch size, if they are set."""

    path: Path | None
    batch_size: int | None


@dataclass(frozen=True)
class RuntimeConfig:
    """Every job receives these locations and hardware settings as `context.runtime`."""

    data_dir: Path
    device: str
    datasets: dict[str, DatasetRuntime]
    backbones: dict[str, BackboneRuntime]
    algorithms: dict[str, Path]
    """This maps the name of each of the user's algorithms to its file."""
    deterministic: bool = True
    image_cache_gb: float = 4

    def downloads(self, dataset: str) -> Path:
        """Return the folder that a dataset's files are downloaded into."""
        return self.data_dir / slug(dataset)
