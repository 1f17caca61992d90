"""What the benchmarks share: data, temporary projects, and ways to run and measure commands."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgflow.core.timing import timed
from dgflow.jobs.record import read_header

Rows = Iterator[list[str]]

CHECKOUT = Path(__file__).parents[1]
METER = Path(__file__).with_name("meter.py")
C_VALUES = 2.0 ** np.arange(-10, 11)


class MissingData(Exception):
    """Raised when a benchmark cannot go on because a file that it needs is absent."""


@dataclass(frozen=True)
class RealData:
    """The folder of real datasets, if the user has given one."""

    folder: Path | None

    def path(self, name: str) -> Path:
        """Return the absolute path of a file in the folder, or raise `MissingData`."""
        if not self.folder or not (self.folder / name).exists():
            raise MissingData(f"DGFLOW_TEST_DATA does not hold {name}")
        return (self.folder / name).resolve()

    def pacs_images(self) -> list[Path]:
        """Return the files of the sample of PACS, which are laid out as domain/class/image."""
        return sorted(self.path("pacs_sample").glob("*/*/*"))


class LabelledData(NamedTuple):
    """A matrix of features, and a label for each of its rows."""

    x: NDArray[np.float32]
    y: NDArray[Any]


class Measurement(NamedTuple):
    """What a command used, together with the processes that it started, and what it printed."""

    seconds: float
    cpu_seconds: float
    peak_mb: float
    stdout: str


def require(condition: object, message: str) -> None:
    """Stop all benchmarks unless the condition holds, because a wrong answer has no valid time."""
    if not condition:
        raise SystemExit(f"The answers disagree: {message}")


def gaussian_classes(
    n_rows: int, n_features: int, n_classes: int, separation: float
) -> LabelledData:
    """Return synthetic features whose variances fall off as 1/rank, roughly as a network's do."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    centres = separation * rng.normal(size=(n_classes, n_features))
    x = centres[y] + rng.normal(size=(n_rows, n_features))
    variances = 1 / np.arange(1, n_features + 1)
    x *= np.sqrt(variances / variances.mean())
    return LabelledData(x.astype(np.float32), y)


def write_noise_image(path: Path, size: int, rng: np.random.Generator) -> None:
    """Write a square image of random pixels, and create its folder if necessary."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rng.integers(256, size=(size, size, 3), dtype=np.uint8)).save(path)


def make_config(path: Path | str, *studies: str, **settings: Any) -> dict[str, Any]:
    """Return a config that runs each of the studies on one dataset, which is named "data".

    The settings apply to every study. The backbone is `raw` unless they include `backbones`.
    """
    experiments = [
        {"study": study, "datasets": ["data"], "backbones": ["raw"], **settings}
        for study in studies
    ]
    return {"datasets": {"data": {"path": str(path)}}, "experiments": experiments}


@contextmanager
def project(config: Mapping[str, Any]) -> Iterator[Path]:
    """Create a temporary project that runs this config on the CPU, and yield its folder."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(json.dumps({"device": "cpu", **config}))
        yield Path(folder)


def measure(command: Sequence[str], folder: Path) -> Measurement:
    """Run a command in a folder, and return its cost and output."""
    with tempfile.NamedTemporaryFile() as report:
        metered = [sys.executable, "-P", str(METER), report.name, *command]
        seconds, process = timed(lambda: _run(metered, folder))
        usage = json.loads(Path(report.name).read_text())
    return Measurement(seconds, stdout=process.stdout, **usage)


def _run(command: Sequence[str], folder: Path) -> subprocess.CompletedProcess[str]:
    """Run a command with this checkout's dgflow, and stop all benchmarks if it fails."""
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT / "workflow")}
    process = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(process.stderr)
    return process


def dgflow_command(*arguments: str) -> list[str]:
    """Return the command line that runs dgflow."""
    return [sys.executable, "-m", "dgflow", *arguments]


def snakemake_command(*arguments: str) -> list[str]:
    """Return the command line that runs the workflow on one core."""
    options = ["--snakefile", str(CHECKOUT / "Snakefile"), "--cores", "1"]
    return [sys.executable, "-m", "snakemake", *options, *arguments]


def snakemake(folder: Path, *arguments: str) -> None:
    """Run the workflow in a project, on one core."""
    _run(snakemake_command(*arguments), folder)


def read_run_headers(folder: Path) -> list[dict[str, Any]]:
    """Return the header of each training run in a project, which includes the run's seconds."""
    return [read_header(file) for file in sorted(folder.glob("results/runs/**/seed*/*.npz"))]
