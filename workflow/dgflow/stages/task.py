"""What a job is given, and the provenance that it stores with its result."""

import platform
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dgflow.core.digest import file_digest
from dgflow.core.store import FORMAT_VERSION, Header

LIBRARIES = (
    "dgflow", "numpy", "scipy", "sklearn", "pyarrow", "PIL", "torch", "torchvision", "timm",
    "transformers",
)  # fmt: skip


@dataclass(frozen=True)
class Task:
    stage: str
    key: str
    settings: dict[str, Any]
    inputs: list[Path]
    outputs: list[Path]
    threads: int
    site: dict[str, Any]
    """Locations and the device, on which no result depends."""
    started: float = field(default_factory=time.monotonic)

    @property
    def output(self) -> Path:
        return self.outputs[0]

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def inputs_like(self, suffix: str) -> list[Path]:
        return [path for path in self.inputs if path.name.endswith(suffix)]

    def location(self, kind: str, name: str) -> Path | None:
        """The `path` that the config gives a dataset, backbone or algorithm."""
        written = self.site[kind].get(name)
        return Path(written).expanduser() if written else None

    def header(self, kind: str, **details: Any) -> Header:
        loaded = {name: sys.modules[name] for name in LIBRARIES if name in sys.modules}
        versions = {name: str(module.__version__) for name, module in loaded.items()}
        return {
            "format_version": FORMAT_VERSION,
            "kind": kind,
            "key": self.key,
            "settings": self.settings,
            "inputs": {path.as_posix(): file_digest(path) for path in self.inputs},
            "versions": {"python": platform.python_version(), **versions},
            "seconds": round(self.seconds, 2),
            "threads": self.threads,
            **details,
        }
