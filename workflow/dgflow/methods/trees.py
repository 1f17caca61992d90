"""What `boosting` and `forest` have in common: LightGBM's trees, grown on a table's own cells."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dgflow.core.array_checks import require_array, require_only
from dgflow.core.digest import seed_from
from dgflow.core.store import Arrays
from dgflow.data.columns import UNSEEN, Column
from dgflow.data.preprocessing import CELLS, FeatureMatrix
from dgflow.data.splits import Indices, Split
from dgflow.data.table_encoding import CALENDAR_LEVELS, calendar_parts
from dgflow.evaluation.tasks import Task
from dgflow.evaluation.temperature import Floats
from dgflow.jobs.job import Cost
from dgflow.methods import tree_text
from dgflow.methods.cross_validated import (
    MOST_LEFT_OUT_SINGLY,
    CrossValidatedMethod,
    Examples,
    FitMethod,
)
from dgflow.methods.tree_targets import (
    TreeTarget,
    fit_target,
    target_from_arrays,
    target_from_untrusted_arrays,
)
from dgflow.methods.tree_text import Booster

NUMBER, CATEGORY, DATE = range(3)
KIND_BY_TYPE = {"number": NUMBER, "boolean": NUMBER, "category": CATEGORY, "date": DATE}

COMMON_PARAMETERS = {
    # These make the trees the same on every run, and keep the log clean.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
    "metric": "none",
    # One binned copy of the data serves every size of leaf.
    "feature_pre_filter": False,
    "max_bin": 63,
    # A column with few categories is split one category at a time, which cannot overfit much.
    "max_cat_to_onehot": 12,
}


@dataclass(frozen=True)
class TreeColumns:
    """Turns cells, as `data/columns.py` describes them, into the numbers that trees split on.

    Attributes
    ----------
    kinds : array of shape (columns,)
        Whether each column is a `NUMBER`, a `CATEGORY` or a `DATE`.
    fill_values : array of shape (columns,)
        The training median of each column that was complete in training, for which no tree has
        learnt where to send a missing value. It is NaN for the other columns.
    """

    kinds: NDArray[np.integer[Any]]
    fill_values: Floats

    @classmethod
    def fit(cls, cells: FeatureMatrix, columns: Sequence[Column]) -> Self:
        """Return the encoding for these training rows. Columns without names are numbers."""
        kinds = np.full(cells.shape[1], NUMBER)
        kinds[: len(columns)] = [KIND_BY_TYPE[column.type] for column in columns]
        # The median of a column that has a missing value is NaN.
        return cls(kinds, np.where(kinds == CATEGORY, np.nan, np.median(cells, axis=0)))

    @property
    def width(self) -> int:
        """The number of features that `transform` gives."""
        n_dates = int((self.kinds == DATE).sum())
        return len(self.kinds) + n_dates * (len(CALENDAR_LEVELS) - 1)

    @property
    def categorical_features(self) -> list[int]:
        """The positions of the categories among those features."""
        return np.flatnonzero(self.kinds[self.kinds != DATE] == CATEGORY).tolist()

    def transform(self, cells: FeatureMatrix) -> FeatureMatrix:
        """Return the numbers and categories, and then the month, weekday and hour of each date."""
        cells = np.where(np.isnan(cells), self.fill_values.astype(np.float32), cells)
        # LightGBM numbers categories from 0. Missing and unseen ones become the first two.
        is_category = self.kinds == CATEGORY
        cells[:, is_category] = np.nan_to_num(cells[:, is_category] - UNSEEN + 1, nan=0)
        is_date = self.kinds == DATE
        return np.hstack([cells[:, ~is_date], *calendar_parts(cells[:, is_date]).values()])


class TrainingSet:
    """Some training rows, in the form that LightGBM takes.

    Attributes
    ----------
    columns : TreeColumns
    target : TreeTarget
    labels : array of shape (rows,)
        Each row's label, as the target encodes it.
    parameters : dict
        LightGBM's parameters that do not depend on the method.
    data : lightgbm.Dataset
    """

    def __init__(self, examples: Examples, rows: Indices, seed: int) -> None:
        import lightgbm

        cells = examples.features[rows]
        labels = examples.labels[rows]
        self.columns = TreeColumns.fit(cells, examples.columns)
        self.target = fit_target(examples.task, labels)
        self.labels = self.target.encode(labels)
        # Fixed limits would ignore a small table's categories, or overfit a large one's.
        rows_per_category = min(max(len(rows) // 200, 5), 100)
        self.parameters = COMMON_PARAMETERS | {
            "seed": seed_from("trees", seed) % 2**31,
            "cat_smooth": rows_per_category,
            "min_data_per_group": 2 * rows_per_category,
        }
        self.data = lightgbm.Dataset(
            self.columns.transform(cells),
            self.labels,
            categorical_feature=self.columns.categorical_features,
            params=self.parameters,
        )

    def new_booster(self, parameters: dict[str, Any]) -> Booster:
        """Return a booster on these rows that has no trees yet."""
        import lightgbm

        return lightgbm.Booster(self.parameters | parameters, self.data)


@dataclass(frozen=True)
class TreePredictor(ABC):
    """Sums the leaves that an example reaches. A subclass turns those sums into outputs.

    Attributes
    ----------
    columns : TreeColumns
    target : TreeTarget
    boosters : sequence of lightgbm.Booster
        Their sums stand side by side, and there is one for each tree of a round.
    n_rounds : int
        The number of their rounds that count, which may be fewer than they have.
    """

    columns: TreeColumns
    target: TreeTarget
    boosters: Sequence[Booster]
    n_rounds: int

    @property
    def n_features(self) -> int:
        return len(self.columns.kinds)

    @property
    def seen_classes(self) -> Indices:
        return self.target.seen_classes

    @abstractmethod
    def outputs_from_sums(self, sums: Floats) -> Floats:
        """Return the outputs, given sums of leaves of shape (examples, trees in a round)."""

    def outputs(self, features: FeatureMatrix) -> Floats:
        encoded = self.columns.transform(features)
        sums = [
            booster.predict(encoded, num_iteration=self.n_rounds, raw_score=True, num_threads=1)
            for booster in self.boosters
        ]
        return self.outputs_from_sums(np.column_stack(sums))

    def to_arrays(self) -> Arrays:
        text = tree_text.to_text(self.boosters, self.n_rounds)
        return {
            "trees": np.frombuffer(text.encode("ascii"), np.uint8),
            **self.target.to_arrays(),
            "column_kinds": self.columns.kinds,
            "fill_values": self.columns.fill_values,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        columns = TreeColumns(arrays["column_kinds"], arrays["fill_values"])
        target = target_from_arrays(arrays)
        text = arrays["trees"].tobytes().decode("ascii")
        booster = tree_text.from_text(text, columns.width, target.trees_per_round)
        return cls(columns, target, [booster], booster.current_iteration())

    @classmethod
    def from_untrusted_arrays(cls, arrays: Arrays, task: Task) -> Self:
        target = target_from_untrusted_arrays(arrays, task)
        require_only(arrays, ["trees", *target.to_arrays(), "column_kinds", "fill_values"])
        kinds = require_array(arrays, "column_kinds", np.integer, (None,))
        if not np.isin(kinds, [NUMBER, CATEGORY, DATE]).all():
            raise ValueError("its array 'column_kinds' holds an unknown kind of column")
        fill_values = require_array(arrays, "fill_values", np.floating, (len(kinds),))
        if np.isinf(fill_values).any():
            raise ValueError("its array 'fill_values' holds an infinite number")

        text = require_array(arrays, "trees", np.uint8, (None,)).tobytes().decode("ascii")
        tree_text.check_text(text, TreeColumns(kinds, fill_values).width, target.trees_per_round)
        return cls.from_arrays(arrays)


class FitTrees(FitMethod):
    """The spec of a job that grows trees."""

    @property
    def libraries(self) -> tuple[str, ...]:
        return (*super().libraries, "lightgbm")


class TreeMethod(CrossValidatedMethod):
    """A method of trees, which need no scaling and take categories and missing values as they are.

    Attributes
    ----------
    spec_class : type
        The spec of its jobs.
    seconds_per_cell, seconds_per_column : float
        Growing one output's trees takes the first for each cell of the training rows, plus the
        second for each column.
    """

    # On tens of thousands of rare words, trees are slow.
    takes_sparse = False
    spec_class: type[FitTrees]
    seconds_per_cell: float
    seconds_per_column: float

    def job_spec(self, split: Split, seed: int) -> FitMethod:
        return self.spec_class(CELLS, split, self.partitioning(split), seed)

    def cost(self) -> Cost:
        names = self.unit.names
        contents = self.unit.inputs.contents(names.dataset)
        n_columns = self.unit.inputs.width(names.dataset, names.backbone)
        if contents.survey.width and not self.unit.inputs.weights(names.backbone):
            n_columns = contents.survey.width  # Trees do not spread a category over many columns.
        n_cells = contents.examples * n_columns
        n_outputs = contents.classes if contents.classes > 2 else 1
        n_fits = min(len(self.unit.domains), MOST_LEFT_OUT_SINGLY)
        seconds_per_output = self.seconds_per_cell * n_cells + self.seconds_per_column * n_columns
        seconds = n_fits * n_outputs * seconds_per_output
        return Cost(
            mem_mb=1500 + 40e-6 * n_cells + n_fits * n_outputs * (10 + 100e-6 * contents.examples),
            minutes=20 + 20 * seconds / 60,
            seconds=0.1 + seconds,
            disk_mb=0.02 + 40e-6 * contents.examples / len(self.unit.domains),
        )
