"""How a network is selected in a forward split, where validation must be later than training.

There are two stages. First the trials train on the earlier sources, and are validated on the latest
one. Then those that a metric selects are trained again on all the sources, for as many steps as
were best, so that the final network also learns from the latest.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dgflow.core.digest import digest
from dgflow.data.dataset import Dataset, Mask, Partition
from dgflow.data.forward_folds import forward_fold_rows
from dgflow.experiments.run import Configuration
from dgflow.jobs.resuming import second_stage_path
from dgflow.networks.history import History
from dgflow.networks.jobs import Training
from dgflow.networks.resume import ResumeFile
from dgflow.training.algorithm import Algorithm


def hold_back_latest_source(
    dataset: Dataset, partition: Partition, spec: Training
) -> tuple[Mask, Partition]:
    """Return the rows that the first stage trains on, and a partition that validates on later ones.

    Its `test` mask holds the whole of the latest source that can validate, and no other source.
    """
    is_source = dataset.within(spec.split.sources(dataset.domains))
    rows = np.flatnonzero(is_source & ~partition.leaking)
    folds = forward_fold_rows(dataset, rows, spec.split, spec.partitioning.train_only)
    earlier_rows, latest_rows = folds[-1]

    can_train = np.zeros_like(is_source)
    can_train[earlier_rows] = partition.train[earlier_rows]
    is_held_back = partition.test & ~is_source
    is_held_back[latest_rows] = True
    return can_train, replace(partition, test=is_held_back)


def needs_validation_to_train(spec: Training, algorithm: Algorithm) -> bool:
    """Return whether an algorithm can have no second stage, as SWAD and DiWA cannot."""
    return spec.averages_trials or algorithm.has("after_validation")


def describe_missing_stage(spec: Training, algorithm: Algorithm) -> list[str]:
    """Return a note for the report if a forward split's network never learns the latest source."""
    if not (spec.split.forward and needs_validation_to_train(spec, algorithm)):
        return []
    return [
        f"{spec.algorithm.name} needs validation examples during training. In a forward split it "
        "therefore keeps the latest source domain for validation, and never trains on it."
    ]


def second_stage(
    spec: Training, selectable: Sequence[Configuration], resume: ResumeFile
) -> tuple[Training, ResumeFile]:
    """Return the spec that trains these configurations on all sources, and its resume file."""
    trials = tuple(sorted({configuration.trial for configuration in selectable}))
    steps = tuple(sorted({configuration.setting for configuration in selectable}))
    second_spec = replace(
        spec,
        split=replace(spec.split, forward=False),
        trials=trials,
        steps=steps[-1] + 1,
        halving=False,
        chosen_steps=steps,
    )
    key = digest(resume.key, trials, steps)
    return second_spec, ResumeFile(second_stage_path(resume.path), key)


def adopt_second_stage(histories: Sequence[History], retrained: Sequence[History]) -> None:
    """Give the first stage's histories the test outputs and weights of the retrained trials."""
    history_of_trial = {history.trial: history for history in histories}
    for source in retrained:
        history = history_of_trial[source.trial]
        for step in history.probabilities.keys() & source.probabilities.keys():
            history.probabilities[step] = source.probabilities[step]
        for name in history.weights.keys() & source.weights.keys():
            history.weights[name] = source.weights[name]
