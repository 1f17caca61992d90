"""Decide whether a dataset's labels are classes, or amounts such as prices and counts."""

import math
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names
from dgflow.data.example import Reading
from dgflow.data.messages import list_setting
from dgflow.data.missing_codes import NumberRanges, find_codes
from dgflow.data.parsing.cells import find_decimal_mark, parse_number, to_numbers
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

# Beyond these limits, rounding would decide between models.
LARGEST_LABEL = 1e15
SMALLEST_SPREAD = 1e-6

# A whole number with leading zeros, such as 007, is a code.
_CODE = re.compile(r"[+-]?0\d+", re.ASCII)
_CURRENCY_OR_PERCENT = re.compile(r"[$€£¥₹%]")


def decide_task(survey: Survey, reading: Reading) -> None:
    """Fill in the survey's task. For regression, check the labels and summarise them.

    Raises
    ------
    DgflowError
        If the labels are amounts, but some of them cannot be read. Other checks only record their
        problems, but every later message would follow from this one.
    """
    label_counts: Counter[str] = Counter()
    for domain in survey.domains.values():
        label_counts.update(domain.counts)
    survey.task = _guess_task(label_counts, reading) if reading.task == "auto" else reading.task
    if survey.task == "classification":
        return

    labels = pa.array(list(label_counts))
    survey.decimal_mark = _decimal_mark(labels, reading)
    values = to_numbers(labels, survey.decimal_mark)
    _require_numbers(label_counts, values, reading)
    _check_values(np.repeat(values, list(label_counts.values())), label_counts, reading)

    value_of_label = dict(zip(label_counts, values.tolist(), strict=True))
    for domain in survey.domains.values():
        own_values = [value_of_label[label] for label in domain.counts]
        mean = float(np.average(own_values, weights=list(domain.counts.values())))
        domain.label_range = [min(own_values), mean, max(own_values)]
        domain.counts = {"": domain.size}
    survey.label_type = "float"
    _check_for_total(survey, reading)


def _guess_task(label_counts: Counter[str], reading: Reading) -> str:
    """Return the task that these labels suggest, and note the choice if it could be wrong."""
    value_counts: Counter[float] = Counter()
    n_numeric = 0
    for label, count in label_counts.items():
        value = _amount_in(label)
        if np.isfinite(value):
            value_counts[value] += count
            n_numeric += 1
    is_numeric = n_numeric >= MIN_NUMERIC_SHARE * len(label_counts)
    if not is_numeric or len(value_counts) <= 2 or reading.is_benchmark:
        return "classification"

    values, counts = np.array(sorted(value_counts.items())).T
    described = (
        f"the label has {len(values):,} different numbers from {values[0]:,.10g} to "
        f"{values[-1]:,.10g}"
    )
    # Only tables and arrays have label types. Folders with whole numbers are classes.
    is_from_table = bool(reading.label_types)
    if len(values) > MAX_VALUES_OF_SCALE:
        if np.any(values % 1):
            return "regression"
        if is_from_table and _is_whole_quantity(values, counts):
            remedy = "If each number is a class, set `task: classification`."
            reading.notes.add(f"{described}, so the task is regression", remedy)
            return "regression"
    remedy = "If they are quantities, such as ratings or ages, set `task: regression`."
    reading.notes.add(f"{described}, and each is read as a class", remedy)
    return "classification"


def _amount_in(label: str) -> float:
    """Return the number in a label, with any decimal mark or currency, or NaN if it has none."""
    text = _CURRENCY_OR_PERCENT.sub("", label).strip()
    if _CODE.fullmatch(text):
        return np.nan
    value = parse_number(text)
    return parse_number(text, ",") if np.isnan(value) else value


def _decimal_mark(labels: pa.Array, reading: Reading) -> str:
    """Return the labels' decimal mark. Where they leave it open, it is that of the features."""
    has_commas = pc.any(pc.match_substring(labels, ",")).as_py()
    # Labels that a file stores as floats have been given a point, whatever `decimal` says.
    if reading.decimal and (has_commas or reading.has_decimal_commas):
        return reading.decimal
    return find_decimal_mark([labels], "," if reading.has_decimal_commas else ".", "the label")


def _require_numbers(
    label_counts: Counter[str], values: NDArray[np.float64], reading: Reading
) -> None:
    """Raise an error that names the labels which are not finite numbers, if there are any."""
    unreadable = [
        label for label, value in zip(label_counts, values, strict=True) if not np.isfinite(value)
    ]
    if not unreadable:
        return
    n_examples = sum(label_counts[label] for label in unreadable)
    examples = "1 example has" if n_examples == 1 else f"{n_examples:,} examples have"
    listed = join_names([f"'{label}'" for label in unreadable])
    if len(unreadable) > (1 - MIN_NUMERIC_SHARE) * len(label_counts):
        remedy = "Write each label as a plain number with no unit, or set `task: classification`."
    else:
        to_ignore = list_setting(
            "ignore_classes", reading.ignore_classes, unreadable[:MAX_VALUES_OF_SCALE]
        )
        remedy = f"Correct them, or leave them out with {to_ignore}."
    raise DgflowError(
        f"regression needs numeric labels, but {examples} a label that is not a number: {listed}. "
        f"{remedy}"
    )


def _check_values(
    values: NDArray[np.float64], label_counts: Counter[str], reading: Reading
) -> None:
    """Report labels that are all equal, beyond the limits, or codes for a missing value."""
    largest = np.abs(values).max()
    if largest > LARGEST_LABEL:
        message = (
            f"a label has the magnitude {largest:.3g}, which is above the limit of "
            f"{LARGEST_LABEL:.0e}"
        )
        reading.problems.add(message, "Rescale the labels to make them smaller.")
        return
    if np.ptp(values) == 0:
        reading.problems.add(f"every label is {values[0]:g}, so there is nothing to predict")
    elif values.std() < SMALLEST_SPREAD:
        message = (
            f"the labels' standard deviation is {values.std():.3g}, but must be at least "
            f"{SMALLEST_SPREAD:.0e}"
        )
        reading.problems.add(message, "Rescale the labels to make them larger.")

    ranges = NumberRanges(1)
    ranges.add(values.astype(np.float32)[:, None])
    for code in find_codes(ranges[0], reading.columns.get("label")):
        spellings = [label for label in label_counts if np.float32(_amount_in(label)) == code]
        to_ignore = list_setting("ignore_classes", reading.ignore_classes, spellings)
        reading.add_overridable_error(
            "unlabelled",
            f"the label {code:g} is far from the others, and may be a code for a missing value",
            f"Leave those examples out with {to_ignore}.",
        )


def _check_for_total(survey: Survey, reading: Reading) -> None:
    """Report a spreadsheet's row of totals, which would be trained on as one huge label."""
    sums = {name: domain.size * domain.label_range[1] for name, domain in survey.domains.items()}
    whole_sum = sum(sums.values())
    for name, domain in survey.domains.items():
        sum_of_others = whole_sum - sums[name]
        if (
            domain.size == 1
            and sums[name]
            and math.isclose(sums[name], sum_of_others, rel_tol=1e-4)
        ):
            to_ignore = list_setting("ignore_domains", reading.ignore_domains, [name])
            message = (
                f"the domain '{name}' looks like a row of totals: its only label is the sum of "
                "all other labels"
            )
            reading.problems.add(message, f"Leave it out with {to_ignore}.")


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
