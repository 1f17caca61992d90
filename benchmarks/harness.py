"""Timing, data and throw-away projects for the benchmarks."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Data = tuple[NDArray[np.float32], NDArray[Any]]
Rows = Iterator[list[str]]

SNAKEFILE = Path(__file__).parents[1] / "Snakefile"
CS = 2.0 ** np.arange(-10, 11)


class MissingData(Exception):
    pass


@dataclass(frozen=True)
class RealData:
    folder: Path | None

    def __truediv__(self, name: str) -> Path:
        if not self.folder or not (self.folder / name).exists():
            raise MissingData(f"DGFLOW_TEST_DATA does not hold {name}; see docs/performance.md")
        return (self.folder / name).resolve()


def timed(work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def require(agrees: object, what: str) -> None:
    if not agrees:
        raise SystemExit(f"The answers disagree: {what}")


def gaussian_classes(rows: int, width: int, classes: int, separation: float) -> Data:
    """Synthetic features whose variances fall off as 1/rank, as those of a network roughly do."""
    rng = np.random.default_rng(0)
    y, variances = rng.integers(classes, size=rows), 1 / np.arange(1, width + 1)
    x = separation * rng.normal(size=(classes, width))[y] + rng.normal(size=(rows, width))
    return (x * np.sqrt(variances / variances.mean())).astype(np.float32), y


@contextmanager
def project(config: Mapping[str, Any]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(json.dumps({"device": "cpu", **config}))
        yield Path(folder)


def linear_study(path: Path | str, backbone: str = "raw", **settings: Any) -> dict[str, Any]:
    experiment = {"study": "linear", "datasets": ["data"], "backbones": [backbone], "seeds": [0]}
    return {"datasets": {"data": {"path": str(path)}}, "experiments": [experiment | settings]}


def snakemake(folder: Path, *arguments: str, cores: int = 1) -> str:
    command = [
        sys.executable,
        "-m",
        "snakemake",
        "-s",
        str(SNAKEFILE),
        "-c",
        str(cores),
        *arguments,
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stderr
