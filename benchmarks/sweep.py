"""A sweep of ERM and V-REx heads on PACS features, against the first release: its jobs' seconds."""

from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from benchmarks.harness import (
    SNAKEFILE,
    RealData,
    Rows,
    first_release,
    project,
    require,
    run_headers,
    side_by_side,
    snakemake,
)
from dgflow.jobs.device import precision_on

COLUMNS = ("Trials", "Precision", "First release (s)", "dgflow (s)", "Ratio")
STUDY = {"study": "variance", "datasets": ["data"], "backbones": ["raw"], "seeds": [0]}
STUDY |= {"methods": ["ERM", "VREx"], "batches": ["balanced"], "held_out": ["sketch"]}


def swept(data: Path, snakefile: Path, **settings: Any) -> tuple[float, float]:
    """Its seconds, and its trials' mean validation accuracy at the end."""
    # The papers' interval, so that evaluation has its usual share of a shorter run.
    experiment = STUDY | {"checkpoint_interval": 300} | settings
    with project(
        {"datasets": {"data": {"path": str(data)}}, "experiments": [experiment]}
    ) as folder:
        snakemake(folder, "variance_runs", snakefile=snakefile)
        runs = run_headers(folder)
    accuracies = (trial["checkpoints"][-1]["validation"] for run in runs for trial in run["trials"])
    return sum(run["seconds"] for run in runs), fmean(accuracies)


def run(real: RealData) -> Rows:
    precisions = dict.fromkeys(["float32", precision_on(torch.device("cpu"), "auto")])
    with first_release() as released:
        for trials, steps in ((20, 901), (2, 5001)):
            sweep = partial(swept, real / "pacs_resnet18_a1.npz", trials=trials, steps=steps)
            for precision in precisions:
                (before, expected), (now, found) = side_by_side(
                    partial(sweep, released), partial(sweep, SNAKEFILE, precision=precision)
                )
                require(abs(found - expected) < 0.01, f"accuracy {found}, not {expected}")
                yield [
                    f"{trials} of {steps:,} steps",
                    precision,
                    f"{before:.0f}",
                    f"{now:.0f}",
                    f"{before / now:.2f}×",
                ]
