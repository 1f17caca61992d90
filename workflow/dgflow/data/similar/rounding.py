"""Tell whether one number could have come from rounding another."""

import numpy as np
from numpy.typing import NDArray

from dgflow.data.similar.row_file import Cells

FLOAT16_ERROR = 2.0**-10
FLOAT32_ERROR = 2.0**-23
SIGNIFICANT_DIGITS = 7

Values = NDArray[np.float64]
Mask = NDArray[np.bool_]


def could_be_rounded(first: Cells, second: Cells) -> Mask:
    """Return False for each pair of cells that is plainly not equal up to rounding.

    This is a quick test, which rules out most pairs before `are_equal_up_to_rounding` sees them.
    """
    distances = np.abs(first - second)
    sizes = np.maximum(np.abs(first), np.abs(second))
    # A value that has moved this far was rounded to a multiple of this power of ten.
    with np.errstate(all="ignore"):
        steps = np.exp(np.ceil(np.log10(1.99 * distances)) * np.float32(np.log(10)))
        is_round = _is_whole(first / steps) | _is_whole(second / steps)
    is_tiny = distances <= FLOAT16_ERROR * sizes + np.finfo(np.float16).smallest_subnormal
    are_missing = np.isnan(first) & np.isnan(second)
    return (is_round & _are_near(distances, sizes)) | is_tiny | are_missing


def are_equal_up_to_rounding(first: Cells, second: Cells, is_number: Mask) -> Mask:
    """Return whether each row of `first` equals that of `second`, once either has been rounded.

    Both must lack the same values. Only the columns that `is_number` marks can be rounded.
    """
    is_equal = (first == second) | (np.isnan(first) & np.isnan(second))
    sizes = np.maximum(np.abs(first), np.abs(second))
    is_near = is_number & _are_near(np.abs(first - second), sizes)
    is_match = (is_equal | is_near).all(axis=1)

    # Rounding moves no value that is missing from both rows, so zero can stand for it.
    first_numbers = np.nan_to_num(first[is_match][:, is_number].astype(np.float64))
    second_numbers = np.nan_to_num(second[is_match][:, is_number].astype(np.float64))
    is_rounded = _rounds_to(first_numbers, second_numbers)
    is_rounded[~is_rounded] = _rounds_to(second_numbers[~is_rounded], first_numbers[~is_rounded])
    is_match[is_match] = is_rounded
    return is_match


def rounding_steps(values: Values) -> Values:
    """Return the coarsest step that each value may have been rounded to, such as 0.01 for 3.14."""
    sizes = np.where(values == 0, 1, np.abs(values))
    leading_place = 10 ** np.floor(np.log10(sizes * (1 + FLOAT32_ERROR)))
    max_errors = FLOAT32_ERROR * sizes
    steps = max_errors.copy()
    for n_digits in range(SIGNIFICANT_DIGITS, 0, -1):
        step = leading_place / 10 ** (n_digits - 1)
        if n_digits == 1:
            step = np.minimum(step, 1)  # Nobody rounds 240 to 200.
        is_multiple = np.abs(sizes - np.rint(sizes / step) * step) <= max_errors
        steps = np.maximum(steps, step * is_multiple)

    with np.errstate(over="ignore", invalid="ignore"):
        halves = sizes.astype(np.float16)
        is_float16 = (halves == sizes).all(axis=1)
        steps[is_float16] = np.fmax(steps[is_float16], np.spacing(halves[is_float16]))
    # A zero shows no digits, so it is taken to be as precise as the rest of its row.
    return np.where(values == 0, steps.min(axis=1, keepdims=True, initial=np.inf), steps)


def round_to_digits(cells: Cells, n_digits: int) -> Cells:
    """Round each cell to a number of significant digits, as `rounding_steps` understands them."""
    sizes = np.where(cells == 0, 1, np.abs(cells))
    steps = np.exp((np.floor(np.log10(sizes)) + 1 - n_digits) * np.float32(np.log(10)))
    if n_digits == 1:
        steps = np.minimum(steps, 1)
    return np.rint(cells / steps) * steps


def _rounds_to(exact: Values, rounded: Values) -> Mask:
    """Return whether each row of `rounded` could have come from rounding that row of `exact`."""
    tolerance = rounding_steps(rounded) / 2 + 2 * FLOAT32_ERROR * np.abs(rounded)
    return np.all(np.abs(exact - rounded) <= tolerance, axis=1)


def _are_near(distances: Cells, sizes: Cells) -> Mask:
    """Return whether any rounding could move values of these sizes by these distances."""
    return distances <= 0.5 + 0.05 * sizes


def _is_whole(cells: Cells) -> Mask:
    """Return whether each cell is a whole number, allowing for the errors of computing it."""
    return np.abs(cells - np.rint(cells)) <= 1e-5 * np.abs(cells)
