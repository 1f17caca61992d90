"""The method `boosting`: gradient-boosted trees, whose size and number are cross-validated."""

import math
from collections.abc import Iterator, Sequence

from dgflow.data.splits import Indices
from dgflow.evaluation.selection import Choice
from dgflow.evaluation.temperature import Floats
from dgflow.experiments.run import Configuration
from dgflow.experiments.unit import MethodId
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.methods.base import Simplicity
from dgflow.methods.cross_validated import Examples, Search
from dgflow.methods.tree_text import Booster
from dgflow.methods.trees import FitTrees, TrainingSet, TreeMethod, TreePredictor

LEAVES = (4, 31)
"""The most leaves of a tree, in each trial."""
ROUNDS = (50, 100, 175, 300, 500, 800, 1300, 2000)
"""The numbers of rounds that a trial is scored at, for as long as it goes on improving."""
LEAST_IMPROVEMENT = 0.0005
"""A trial stops once its validation loss falls by less than this share, or than chance could."""
FEATURE_SHARE = 0.3
FEWEST_FEATURES = 6
"""Each tree sees `FEATURE_SHARE` of the features, but at least this many, so that they interact."""

PARAMETERS = {
    "learning_rate": 0.06,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 1,
}


class BoostingPredictor(TreePredictor):
    """Boosted trees, each of which corrects the sum of those before it."""

    def outputs_from_sums(self, sums: Floats) -> Floats:
        return self.target.boosting_outputs(sums)


class BoostingSearch(Search):
    """Has a configuration for each size of tree and number of rounds.

    Every fold keeps its boosters, so that more rounds are added to the trees that it has.
    """

    def __init__(self, examples: Examples, seed: int) -> None:
        super().__init__(examples)
        self.seed = seed
        self._folds: dict[bytes, tuple[TrainingSet, dict[int, Booster]]] = {}

    def configurations(self) -> list[Configuration]:
        return [
            _configuration(trial, n_rounds)
            for trial in range(len(LEAVES))
            for n_rounds in ROUNDS[:2]
        ]

    def further_configurations(self, tried: Sequence[Configuration]) -> list[Configuration]:
        training_sets = [training for training, _ in self._folds.values()]
        n_rows = max(len(training.labels) for training in training_sets)
        loss_name = self.examples.task.loss.name
        further = []
        for trial in range(len(LEAVES)):
            losses = [c.validation[loss_name] or 0 for c in tried if c.trial == trial]
            by_chance = training_sets[0].target.chance_improvement(losses[-2], n_rows)
            least_gain = max(LEAST_IMPROVEMENT * losses[-2], by_chance)
            is_improving = losses[-2] - losses[-1] > least_gain
            if is_improving and len(losses) < len(ROUNDS):
                further.append(_configuration(trial, ROUNDS[len(losses)]))
        return further

    def fit(
        self, rows: Indices, configurations: Sequence[Configuration]
    ) -> Iterator[BoostingPredictor]:
        if rows.tobytes() not in self._folds:
            self._folds[rows.tobytes()] = TrainingSet(self.examples, rows, self.seed), {}
        training, boosters = self._folds[rows.tobytes()]

        for configuration in configurations:
            trial = configuration.trial
            n_rounds = configuration.setting
            if trial not in boosters:
                boosters[trial] = training.new_booster(_parameters(training, LEAVES[trial]))
            booster = boosters[trial]
            for _ in range(booster.current_iteration(), n_rounds):
                booster.update()
            yield BoostingPredictor(training.columns, training.target, [booster], n_rounds)


class FitBoosting(FitTrees):
    """Chooses the size and number of boosted trees on a split's source domains."""

    KIND = "boosting_run"

    @property
    def method(self) -> MethodId:
        return MethodId(Boosting.kind, Boosting.kind)

    def search(self, examples: Examples, runtime: RuntimeConfig) -> Search:
        return BoostingSearch(examples, self.seed)


class Boosting(TreeMethod):
    """Gradient-boosted decision trees."""

    kind = "boosting"
    predictor_class = BoostingPredictor
    spec_class = FitBoosting
    description = "gradient-boosted trees on {inputs}"
    simplicity = Simplicity.TREES
    rank = -3
    seconds_per_cell = 1e-6
    seconds_per_column = 8e-3

    @classmethod
    def describe_choice(cls, choice: Choice) -> str:
        n_rounds = choice.hyperparameters["rounds"]
        n_leaves = choice.hyperparameters["leaves"]
        trees = f"trees with at most {n_leaves} leaves"
        return f"Of {choice.tried} settings, the one with {n_rounds} rounds of {trees}"


def _configuration(trial: int, n_rounds: int) -> Configuration:
    return Configuration(trial, n_rounds, {"leaves": LEAVES[trial], "rounds": n_rounds})


def _parameters(training: TrainingSet, n_leaves: int) -> dict[str, object]:
    """Return LightGBM's parameters for one trial."""
    # LightGBM's usual 20 rows in a leaf would leave a tiny table unsplit.
    min_leaf_size = min(20, math.ceil(len(training.labels) / 25))
    feature_share = max(FEATURE_SHARE, FEWEST_FEATURES / training.columns.width)
    return {
        **PARAMETERS,
        **training.target.boosting_objective,
        "num_leaves": n_leaves,
        "min_data_in_leaf": min_leaf_size,
        "feature_fraction": min(feature_share, 1),
    }
