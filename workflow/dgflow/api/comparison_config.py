"""Write the comparison of a new config, and apply a caller's choices to any config."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dgflow.api.settings import COMPARISON_SETTINGS, ComparisonSettings, Wording
from dgflow.core.errors import DgflowError
from dgflow.core.names import quoted, terminal_safe
from dgflow.data.survey import Survey
from dgflow.evaluation.metrics import default_metric, metrics_of
from dgflow.inputs.settings import DatasetEntry
from dgflow.jobs.job import check_job_limit
from dgflow.pipeline.config import Config, experiments_of
from dgflow.studies.compare.defaults import default_comparison
from dgflow.studies.compare.settings import CompareExperiment, CompareSettings

COMPARISON_TEMPLATE = """
seeds: {seeds}

experiments:
  - {{study: compare, datasets: [{dataset}], backbones: [{backbones}]}}

studies:
  compare:
    # The methods to compare. You can add algorithms such as ERM or CORAL, or your own.
    methods: [{methods}]
    # The metric to select and rank models by. For this dataset, auto means {default_metric}.
    # Choose from: {metrics}.
    metric: {metric}
    # How to choose the held-out domains.
    # Choose from: auto, leave_one_out, single_source, forward, {{folds: 5}}, or a list of splits.
    splits: {splits}
    # Which method to recommend: the best, or the simplest that is nearly as good as the best.
    recommend: best # or simplest
"""

# This matches the start of an error such as "config: experiments[0].methods[1]: unknown method".
_SETTING_KEY = re.compile(
    rf"config: (?:experiments\[\d+\]|studies\.compare)\.({'|'.join(COMPARISON_SETTINGS)})\S*: "
)


def render_comparison(dataset: str, survey: Survey, choices: ComparisonSettings) -> str:
    """Return the part of a new config that compares methods on a dataset.

    Whatever the choices leave open is chosen to suit the data.
    """
    study_defaults = CompareSettings().model_dump(include={"metric", "splits"})
    settings: dict[str, Any] = study_defaults | asdict(default_comparison(survey)) | choices
    return COMPARISON_TEMPLATE.format(
        dataset=quoted(dataset),
        seeds=_choose_seeds(settings["seeds"], preferred=[]),
        backbones=_to_yaml_list(settings["backbones"]),
        methods=_to_yaml_list(settings["methods"]),
        metric=_to_yaml(settings["metric"]),
        default_metric=default_metric(survey.task).name,
        metrics=", ".join(metric.name for metric in metrics_of(survey.task)),
        splits=_splits_to_yaml(settings["splits"]),
    )


def _splits_to_yaml(splits: object) -> str:
    """Return the setting `splits` as YAML, whether it is a word or a mapping."""
    if isinstance(splits, str):
        return _to_yaml(splits)
    return terminal_safe(json.dumps(splits, ensure_ascii=False))


def _to_yaml_list(names: list[str]) -> str:
    """Return the distinct names as the inside of a YAML list."""
    return ", ".join(map(_to_yaml, dict.fromkeys(names)))


def _to_yaml(name: str) -> str:
    """Return a name as YAML, with quotes only if it may need them."""
    is_plain = re.fullmatch(r"\w[\w+]*", name) and name.lower() != "null"
    return name if is_plain else terminal_safe(quoted(name))


def find_comparisons(config: Config, path: Path) -> dict[int, CompareExperiment]:
    """Return the `compare` experiments on the dataset at a path, keyed by their position."""
    comparisons = {}
    for position, experiment in enumerate(experiments_of(config).values()):
        if not isinstance(experiment, CompareExperiment):
            continue
        if any(has_path(config.datasets[name], path) for name in experiment.datasets):
            comparisons[position] = experiment
    return comparisons


def has_path(entry: DatasetEntry, path: Path) -> bool:
    """Return whether a dataset's entry names this folder or file."""
    entry_path = entry.runtime().path
    return entry_path is not None and entry_path.resolve() == path.resolve()


def apply_choices(config: Config, path: Path, choices: ComparisonSettings) -> Config:
    """Return a copy of the config in which the choices set every comparison on a dataset."""
    entries = list(config.experiments)
    for position, experiment in find_comparisons(config, path).items():
        entry = entries[position] | choices
        if "seeds" in choices:
            entry["seeds"] = _choose_seeds(choices["seeds"], preferred=experiment.seeds)
        entries[position] = entry
    return config.model_copy(update={"experiments": entries})


def _choose_seeds(count: int, preferred: list[int]) -> list[int]:
    """Return this many seeds. The config's own come first, so that its runs are reused."""
    check_job_limit(count)
    seeds = dict.fromkeys([*preferred, *range(count)])
    return list(seeds)[:count]


@contextmanager
def errors_named_as_typed(settings: Iterable[str], wording: Wording) -> Iterator[None]:
    """Make an error about one of these settings name it as typed, and not by its key."""
    try:
        yield
    except DgflowError as error:
        key = _SETTING_KEY.match(str(error))
        if key is None or key[1] not in settings:
            raise
        problem = str(error).removeprefix(key[0])
        raise DgflowError(f"{wording.name(key[1])}: {terminal_safe(problem)}") from error
