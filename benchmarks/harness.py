"""Timing, data and throw-away projects for the benchmarks."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dgflow.jobs.record import read_header

T = TypeVar("T")
Data = tuple[NDArray[np.float32], NDArray[Any]]
Rows = Iterator[list[str]]

SNAKEFILE = Path(__file__).parents[1] / "Snakefile"
FIRST_RELEASE = "648648e"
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


@contextmanager
def first_release() -> Iterator[Path]:
    """Its Snakefile, with its code beside it."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["git", "-C", str(SNAKEFILE.parent), "archive", FIRST_RELEASE]
        archive = subprocess.run(command, capture_output=True)
        if archive.returncode:
            raise MissingData(f"this checkout lacks commit {FIRST_RELEASE}")
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        yield Path(folder, "Snakefile")


def side_by_side(*works: Callable[[], T]) -> list[T]:
    """At the same time, so that each meets the same load from others."""
    with ThreadPoolExecutor(len(works)) as pool:
        return list(pool.map(lambda work: work(), works))


def snakemake(
    folder: Path,
    *arguments: str,
    cores: int = 1,
    snakefile: Path = SNAKEFILE,
    within: Sequence[str] = (),
) -> str:
    """`within` is a command that runs it."""
    command = [*within, sys.executable, "-m", "snakemake", "-s", str(snakefile), "-c", str(cores)]
    environment = os.environ | {"PYTHONPATH": str(snakefile.with_name("workflow"))}
    done = subprocess.run(
        [*command, *arguments], cwd=folder, capture_output=True, text=True, env=environment
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stderr


def run_headers(folder: Path) -> list[dict[str, Any]]:
    return [read_header(file) for file in sorted(folder.glob("results/runs/**/seed*/*.npz"))]
