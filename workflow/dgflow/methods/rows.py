"""Which rows a cross-validated method trains, validates and tests on."""

from typing import NamedTuple

import numpy as np

from dgflow.core.digest import seed_from
from dgflow.core.errors import DgflowError
from dgflow.data.dataset import Dataset
from dgflow.data.forward_folds import forward_fold_rows
from dgflow.data.splits import Indices, stratified_folds, units_of
from dgflow.evaluation.cross_validation import Fold, leave_one_group_out
from dgflow.methods.cross_validated import MOST_LEFT_OUT_SINGLY, N_FOLDS, FitMethod


class Rows(NamedTuple):
    """The rows that are trained on, that are held back from the sources, and that are tested on."""

    train: Indices
    held_back: Indices
    test: Indices


def assign_rows(dataset: Dataset, spec: FitMethod) -> Rows:
    """Divide a dataset's rows as the spec's split and seed say."""
    if spec.split.is_refit:
        no_rows = np.empty(0, np.intp)
        return Rows(train=np.arange(len(dataset.label)), held_back=no_rows, test=no_rows)
    partition = dataset.partition(spec.seed, spec.partitioning, spec.split)
    is_source = dataset.within(spec.split.sources(dataset.domains))
    return Rows(
        train=np.flatnonzero(partition.train & is_source),
        held_back=np.flatnonzero(partition.test & is_source),
        test=np.flatnonzero(dataset.within(spec.split.test)),
    )


def make_folds(dataset: Dataset, train: Indices, spec: FitMethod) -> tuple[str, list[Fold]]:
    """Return the name of the validation rule that suits the split, and its folds.

    The domains that are too small to test on are trained on, and no fold validates on them.
    """
    if spec.split.forward:
        fold_rows = forward_fold_rows(dataset, train, spec.split, spec.partitioning.train_only)
        return "later_domains", [Fold(*rows) for rows in fold_rows]
    if spec.split.validation:
        is_validation = dataset.within(spec.split.validation) & ~dataset.leaking(spec.split)
        return "validation_domains", [Fold(train, np.flatnonzero(is_validation))]

    is_train_only = dataset.within(spec.partitioning.train_only)[train]
    rule, folds = _cross_validation_folds(dataset, train[~is_train_only], spec)
    return rule, [_also_training_on(dataset, fold, train[is_train_only]) for fold in folds]


def _also_training_on(dataset: Dataset, fold: Fold, rows: Indices) -> Fold:
    """Return the fold with these rows added, except for any that would leak its validation rows."""
    unlinked = rows[~dataset.linked_to(fold.validation)[rows]]
    return Fold(np.sort(np.concatenate([fold.train, unlinked])), fold.validation)


def _cross_validation_folds(
    dataset: Dataset, train: Indices, spec: FitMethod
) -> tuple[str, list[Fold]]:
    """Return the name of a rule that validates on each of these rows in turn, and its folds."""
    seed = seed_from("folds", spec.seed)
    sources, source_of_row = np.unique(dataset.domain[train], return_inverse=True)
    fold_of_source = np.arange(len(sources))
    if len(sources) > MOST_LEFT_OUT_SINGLY:
        one_class = np.zeros_like(sources)
        fold_of_source = stratified_folds(one_class, np.arange(len(sources)), N_FOLDS, seed)
    if folds := folds_without_leaks(dataset, train, fold_of_source[source_of_row]):
        return "domain_wise", folds

    # There is only one source, or all sources hold the same examples.
    units = units_of(dataset.group[train])
    fold_of_row = stratified_folds(dataset.strata[train], units, N_FOLDS, seed)
    if fold_of_row.max() == 0:
        raise DgflowError(
            f"{spec.method.name} cannot be cross-validated on '{dataset.domains[sources[0]]}', "
            "which has fewer than two training examples or groups."
        )
    return "instance_wise", leave_one_group_out(train, fold_of_row)


def folds_without_leaks(dataset: Dataset, rows: Indices, fold_of_row: Indices) -> list[Fold]:
    """Return the folds, none of which trains on an example that is linked to its validation rows.

    A fold that has nothing to train on is left out, so the list may be empty.
    """
    folds = []
    for train, validation in leave_one_group_out(rows, fold_of_row):
        unlinked = train[~dataset.linked_to(validation)[train]]
        if len(unlinked):
            folds.append(Fold(unlinked, validation))
    return folds
