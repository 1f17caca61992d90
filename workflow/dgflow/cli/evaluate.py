"""`dgflow evaluate`, which says how well a saved model does on new examples."""

import json
import os
import sys
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

from dgflow.cli.predict import _choose_device
from dgflow.models.evaluating.evaluate import evaluate as evaluate_model
from dgflow.models.scorer import Scorer


def evaluate(
    model: Path,
    path: Path,
    *,
    columns: Mapping[str, str | None],
    page: Path | bool,
    as_json: bool,
    weights: Path | None,
    device: str,
    accept: Collection[str],
) -> int:
    """Print the summary, or else the result as JSON, in which case the summary goes to stderr.

    Returns the exit status, which is 1 if any example could not be scored.
    """
    # Hugging Face's progress bars would garble our own.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    scorer = Scorer(model, weights, partial(_choose_device, device), accept)
    result, summary = evaluate_model(scorer, path, None, columns, page)
    print(summary, file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(result, indent=2, allow_nan=False))
    return 1 if result["not_scored"] else 0
