"""`dgflow evaluate`, which says how well a saved model does on new examples."""

import json
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

from dgflow.cli.predict import open_scorer
from dgflow.models.evaluating.evaluate import evaluate as evaluate_model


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
    scorer = open_scorer(model, weights, device, accept)
    result, summary = evaluate_model(scorer, path, None, columns, page)
    print(summary, file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(result, indent=2, allow_nan=False))
    return 1 if result["not_scored"] else 0
