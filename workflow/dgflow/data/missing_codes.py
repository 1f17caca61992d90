"""Find numbers such as -9999 that stand for a missing value, because they lie far from the rest."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dgflow.data.column_names import name_words

_NINES = [99, 999, 9999, 99999, 999999, 9999999, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
_SURVEY_CODES = [77, 88, 97, 98, 777, 888, 997, 998, 7777, 8888, 9997, 9998]
# One of these can be a code even in a single row. The next ones have to repeat.
USUAL_CODES = np.array([*_NINES, *np.negative(_NINES), -1, -9, -999.25, -32768], np.float32)
RARER_CODES = np.array(
    [*_SURVEY_CODES, *np.negative(_SURVEY_CODES), -7, -8, -200, 32767, 65535], np.float32
)
CODES = np.concatenate([USUAL_CODES, RARER_CODES])
MIN_REPEATS = 3
# Without a name to go by, only a usual code of at least this size is reported.
MIN_UNNAMED_CODE = 999

# A lone 99 may be an outlier. It must be this many times as far out as the other values reach.
OUTLIER_DISTANCE = 3
# Counts that are mostly zero, such as those of words, have much longer tails.
SPARSE_OUTLIER_DISTANCE = 50
# A column with such a word in its name is expected to go below zero.
SIGNED_WORDS = {"temp", "temperature", "celsius", "change", "diff", "difference", "delta"}
SIGNED_WORDS |= {"offset", "anomaly", "delay", "elevation", "altitude", "balance", "profit"}
# A column can run down to -1 if it is narrow, comes close to it, and does not pile up at zero.
MAX_NARROW_SPREAD = 100
MAX_GAP_SHARE = 0.2
MAX_ZERO_SHARE = 0.2
# Zeros stand apart if the next value is at least this large, and this share of the spread.
MIN_VALUE_ABOVE_ZEROS = 5
MIN_SHARE_ABOVE_ZEROS = 0.1


@dataclass(frozen=True)
class NumberRange:
    """What is known about the numbers in one column.

    Attributes
    ----------
    low, high : float
        The range of the values that are not in `ends`. They are NaN if there are none.
    ends : dict
        The number of rows that have zero, or one of `CODES`, at an end of the column. Counts are
        complete only for values that lie beyond `low` or `high`.
    n_present : int
        The number of rows in which the column is not missing.
    is_whole : bool
        Whether all the values between `low` and `high` are whole numbers.
    """

    low: float
    high: float
    ends: dict[float, int]
    n_present: int
    is_whole: bool

    @property
    def extremes(self) -> tuple[float, float]:
        """Return the least and the greatest of all values. The column must have some."""
        values = [self.low, self.high, *self.ends]
        return float(np.nanmin(values)), float(np.nanmax(values))

    @property
    def zero_share(self) -> float:
        """Return the share of zeros, provided that only codes lie below them."""
        return self.ends.get(0, 0) / self.n_present

    @property
    def is_mostly_zero(self) -> bool:
        """Return whether more than half of the values are zero."""
        return self.zero_share > 0.5


class NumberRanges:
    """The running range of every column, with possible codes at its ends counted apart."""

    def __init__(self, width: int) -> None:
        self._low = np.full(width, np.nan, np.float32)
        self._high = np.full(width, np.nan, np.float32)
        self._n_present = np.zeros(width, np.int64)
        self._n_zeros = np.zeros(width, np.int64)
        self._is_whole = np.ones(width, bool)
        self._codes: dict[int, Counter[float]] = defaultdict(Counter)

    def add(self, features: NDArray[np.float32]) -> None:
        """Add a batch of rows."""
        self._n_present += len(features) - np.count_nonzero(np.isnan(features), axis=0)
        self._add_columns(features, np.arange(features.shape[1]))

    def _add_columns(self, cells: NDArray[np.float32], positions: NDArray[np.intp]) -> None:
        """Add some columns. Those with a possible code at an end are added again without it."""
        low = np.fmin.reduce(cells)
        high = np.fmax.reduce(cells)
        low_code = np.where(np.isin(low, CODES[CODES < 0]) | (low == 0), low, np.nan)
        high_code = np.where(np.isin(high, CODES[CODES > 0]), high, np.nan)
        has_code = ~np.isnan(low_code) | ~np.isnan(high_code)

        done = positions[~has_code]
        self._low[done] = np.fmin(self._low[done], low[~has_code])
        self._high[done] = np.fmax(self._high[done], high[~has_code])
        may_be_whole = ~has_code & self._is_whole[positions]
        numbers = cells[:, may_be_whole]
        self._is_whole[positions[may_be_whole]] = ~(numbers > np.floor(numbers)).any(axis=0)

        if has_code.any():
            rest = cells[:, has_code]
            for codes in (low_code, high_code):
                self._take_out(rest, positions[has_code], codes[has_code])
            self._add_columns(rest, positions[has_code])

    def _take_out(
        self, cells: NDArray[np.float32], positions: NDArray[np.intp], codes: NDArray[np.float32]
    ) -> None:
        """Count the cells that hold their column's code, and replace them with NaN."""
        is_code = cells == codes
        counts = np.count_nonzero(is_code, axis=0)
        cells[is_code] = np.nan
        self._n_zeros[positions] += np.where(codes == 0, counts, 0)
        for index in np.flatnonzero((counts > 0) & (codes != 0)):
            self._codes[positions[index]][float(codes[index])] += int(counts[index])

    def __getitem__(self, position: int) -> NumberRange:
        ends = dict(self._codes.get(position, {}))
        if self._n_zeros[position]:
            ends[0] = int(self._n_zeros[position])
        return NumberRange(
            low=float(self._low[position]),
            high=float(self._high[position]),
            ends=ends,
            n_present=int(self._n_present[position]),
            is_whole=bool(self._is_whole[position]),
        )


def find_codes(numbers: NumberRange, name: str | None) -> list[float]:
    """Return the values of a column that probably stand for a missing value.

    Parameters
    ----------
    numbers : NumberRange
    name : str or None
        The column's name. Without one, only the clearest codes are returned.
    """
    ordinary = [value for value in (numbers.low, numbers.high) if not np.isnan(value)]
    if 0 in numbers.ends:
        ordinary.append(0)
    if not ordinary:
        return []

    low = min(ordinary)
    high = max(ordinary)
    codes = []
    # The range grows outwards by each value that turns out to be ordinary.
    for value in sorted(numbers.ends, key=abs):
        if _is_code(value, low, high, numbers, name):
            codes.append(value)
        else:
            low = min(low, value)
            high = max(high, value)
    return sorted(codes)


def _is_code(value: float, low: float, high: float, numbers: NumberRange, name: str | None) -> bool:
    """Return whether a value is a code, in a column whose ordinary values have this range."""
    gap = low - value if value < 0 else value - high
    if value == 0 or gap <= 0:
        return False
    is_usual = value in USUAL_CODES
    if name is None and not (is_usual and abs(value) >= MIN_UNNAMED_CODE):
        return False
    # Surveys use neighbouring codes together, such as 98 for "refused" and 99 for "unknown".
    n_rows = sum(count for other, count in numbers.ends.items() if 0.75 < other / value < 1.3)
    is_repeated = n_rows >= MIN_REPEATS
    if not is_repeated and not is_usual:
        return False

    if value < 0 <= low and name and not SIGNED_WORDS.intersection(name_words(name)):
        return value != -1 or not _runs_down_to_minus_one(low, high, numbers)
    edge = low if value < 0 else high
    reach = max(abs(edge), (high - low) / 2, 1)
    if not is_repeated and 0 < value < 100:
        reach *= SPARSE_OUTLIER_DISTANCE if numbers.is_mostly_zero else OUTLIER_DISTANCE
    return gap > reach and abs(value) > 10


def _runs_down_to_minus_one(low: float, high: float, numbers: NumberRange) -> bool:
    """Return whether -1 looks like an ordinary value of a column with no other negative one."""
    if numbers.is_whole and high <= 1:
        # This is a sign, or a scale of -1, 0 and 1.
        return True
    spread = high - low
    comes_close = low <= MAX_GAP_SHARE * spread and 1 < spread <= MAX_NARROW_SPREAD
    is_as_rare_as_zero = numbers.ends[-1] <= 2 * numbers.ends.get(0, 0) + MIN_REPEATS
    return comes_close and is_as_rare_as_zero and numbers.zero_share < MAX_ZERO_SHARE


def has_stray_zeros(numbers: NumberRange) -> bool:
    """Return whether a minority of zeros lies far below a column's other values."""
    if 0 not in numbers.ends or numbers.is_mostly_zero:
        return False
    spread = numbers.high - numbers.low
    return spread > 0 and numbers.low >= max(MIN_VALUE_ABOVE_ZEROS, MIN_SHARE_ABOVE_ZEROS * spread)
