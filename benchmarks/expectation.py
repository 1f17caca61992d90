"""Exported models on domains that were in no part of their comparison; a reduced run."""

from collections import defaultdict

import numpy as np

import dgflow
from benchmarks.harness import RealData, Rows, project, snakemake
from dgflow.evaluation.calibration import calibration_error, log_loss, reliability

COLUMNS = ("Data", "Model", "Domains in the range", "Its mean width", "Log loss", "ECE")
FILES = ("reviews_minilm.npz", "activities.npz", "pacs_resnet18_a1.npz")
METHODS = ("linear", "ERM")
FOLDS = 4
COMPARISON = {
    "study": "compare",
    "datasets": ["data"],
    "backbones": ["raw"],
    "methods": METHODS,
    "seeds": [0, 1],
    "trials": 1,
}


def run(real: RealData) -> Rows:
    config = {"datasets": {"data": {"path": "data.npz"}}, "experiments": [COMPARISON]}
    for file in FILES:
        data, found = dict(np.load(real / file)), defaultdict(list)
        for fold in range(FOLDS):
            unseen = np.unique(data["domain"])[fold::FOLDS]
            with project(config) as folder:
                is_seen = ~np.isin(data["domain"], unseen)
                np.savez(folder / "data.npz", **{name: a[is_seen] for name, a in data.items()})
                snakemake(folder, "candidates")
                for method in METHODS:
                    model = dgflow.load(folder / f"results/models/compare/data/raw/{method}.npz")
                    low, high = (model.header_["expectation"][end] for end in ("low", "high"))
                    for here in (data["domain"] == domain for domain in unseen):
                        said = model.predict_proba(data["X"][here])
                        labels = (data["label"][here, None].astype(str) == model.classes_).argmax(1)
                        is_covered = low <= np.mean(said.argmax(axis=1) == labels) <= high
                        errors = (
                            log_loss(said, labels),
                            calibration_error(reliability(said, labels)),
                        )
                        found[method].append([is_covered, 100 * (high - low), *errors])
        for method, rows in found.items():
            covered, width, loss, error = np.mean(rows, axis=0)
            counted = f"{round(covered * len(rows))} of {len(rows)}"
            yield [file, method, counted, f"{width:.0f}", f"{loss:.3f}", f"{error:.3f}"]
