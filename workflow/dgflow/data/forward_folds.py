"""The rows on which a forward split selects a model, without a leak from later to earlier ones."""

from collections.abc import Sequence

import numpy as np

from dgflow.core.names import join_names
from dgflow.data.dataset import Dataset, Mask, leak_error
from dgflow.data.splits import Indices, Split


def forward_fold_rows(
    dataset: Dataset, rows: Indices, split: Split, too_small: Sequence[str]
) -> list[tuple[Indices, Indices]]:
    """Return the training and validation rows of each of a split's `forward_folds`.

    No fold trains on an example that is linked to one of its validation examples. A fold that has
    nothing left is dropped.

    Parameters
    ----------
    dataset : Dataset
    rows : array of int
        The rows of the split's sources that may be used.
    split : Split
    too_small : sequence of str
        The domains that are only trained on.

    Raises
    ------
    DgflowError
        If no fold is left.
    """
    is_given: Mask = np.isin(np.arange(len(dataset.domain)), rows)
    folds = []
    for domains in split.forward_folds(too_small):
        is_validation = is_given & dataset.within([domains.validation])
        is_train = is_given & dataset.within(domains.train) & ~dataset.linked_to(is_validation)
        if is_validation.any() and (is_train & ~dataset.within(too_small)).any():
            folds.append((np.flatnonzero(is_train), np.flatnonzero(is_validation)))
    if not folds:
        sources = join_names(split.sources(dataset.domains))
        raise leak_error(
            f"no validation fold can be made from the source domains {sources}",
            "If the same groups are meant to recur over time, take `group` out of `columns`.",
        )
    return folds
