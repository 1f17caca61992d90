"""Tell a label that is a quantity, such as a price or a count, from classes that have numbers."""

import re
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.data.example import Reading
from dgflow.data.survey import Survey

# This many different numbers are always classes, as ratings and months are.
MAX_VALUES_OF_SCALE = 12
# A few labels of a quantity may be words, such as "NA".
MIN_NUMERIC_SHARE = 0.9
# Classes were collected to a plan if the largest is no more than this multiple of the smallest.
MAX_RATIO_OF_BALANCED_CLASSES = 1.2
# Numbers form a run if they fill this share of their range.
MIN_DENSITY_OF_RUN = 0.9
# A quantity usually has at least this share of values that occur only once or twice.
MIN_RARE_SHARE = 0.1
MAX_RARE_COUNT = 2
# Neighbouring values of a quantity are about equally common, which gives this correlation.
MIN_SMOOTHNESS = 0.6

# A number with leading zeros, such as 007, is a code.
_QUANTITY = re.compile(r"[+-]?((0|[1-9]\d{0,17})([.,]\d*)?|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)


def refuse_numeric_target(survey: Survey, reading: Reading) -> None:
    """Raise an error if the labels are a quantity, unless the user accepts them as classes.

    This raises, where other checks record a problem, because every later message about the
    classes would only follow from it.
    """
    if "numeric_classes" in reading.accept:
        return
    label_counts: Counter[str] = Counter()
    for domain in survey.domains.values():
        label_counts.update(domain.counts)
    numeric_labels = [label for label in label_counts if _QUANTITY.fullmatch(label)]
    if len(numeric_labels) < MIN_NUMERIC_SHARE * len(label_counts):
        return

    value_counts: Counter[float] = Counter()
    for label in numeric_labels:
        value_counts[float(label.replace(",", "."))] += label_counts[label]
    if len(value_counts) <= MAX_VALUES_OF_SCALE:
        return
    values, counts = np.array(sorted(value_counts.items())).T
    # Only tables and arrays have label types. Folders with whole numbers are classes.
    is_from_table = bool(reading.label_types)
    if np.any(values % 1) or (is_from_table and _is_whole_quantity(values, counts)):
        raise DgflowError(
            f"the label is a number with {len(values):,} different values from {values[0]:g} to "
            f"{values[-1]:g}, which calls for regression, and dgflow only classifies. Cut it into "
            "a few classes, or set `accept: [numeric_classes]` if each number is a class."
        )


def _is_whole_quantity(values: NDArray[np.float64], counts: NDArray[np.float64]) -> bool:
    """Return whether whole numbers in rising order, which occur this often, are a quantity."""
    if counts.mean() < 2:
        return True
    if counts.max() <= MAX_RATIO_OF_BALANCED_CLASSES * counts.min():
        return False

    is_run = len(values) >= MIN_DENSITY_OF_RUN * (values[-1] - values[0] + 1)
    log_counts = np.log(counts)
    with np.errstate(invalid="ignore"):
        is_smooth = np.corrcoef(log_counts[:-1], log_counts[1:])[0, 1] > MIN_SMOOTHNESS
    is_rare = counts <= MAX_RARE_COUNT
    if is_run and values[0] in (-1, 0, 1):
        # Classes are numbered like this, and sometimes from the commonest to the rarest. Counts
        # and ages differ in that they thin out to nothing, or peak in the middle.
        peaks_in_middle = max(counts[0], counts[-1]) < counts.max() / 2
        return bool(is_smooth and (is_rare.any() or peaks_in_middle))
    return bool(is_run or is_smooth or is_rare.mean() >= MIN_RARE_SHARE)
