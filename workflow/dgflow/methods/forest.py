"""The method `forest`: a random forest, whose size of leaf is cross-validated.

Its trees always do regression. In classification each class has a forest of its own.
"""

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

N_TREES = 100
LEAF_SIZES = (3, 20)
"""The fewest training rows in a leaf, in each trial."""
MOST_LEAVES = 255

PARAMETERS = {
    "boosting": "rf",
    "objective": "regression",
    "boost_from_average": False,
    # A bootstrap sample holds this share of the different rows.
    "bagging_fraction": 0.632,
    "bagging_freq": 1,
    "num_leaves": MOST_LEAVES,
}


class ForestPredictor(TreePredictor):
    """Forests, each of which predicts the mean of its trees."""

    def outputs_from_sums(self, sums: Floats) -> Floats:
        return self.target.forest_outputs(sums / self.n_rounds)


class ForestSearch(Search):
    """Has a configuration for each size of leaf."""

    def __init__(self, examples: Examples, seed: int) -> None:
        super().__init__(examples)
        self.seed = seed

    def configurations(self) -> list[Configuration]:
        return [
            Configuration(trial, setting=0, hyperparameters={"leaf_size": leaf_size})
            for trial, leaf_size in enumerate(LEAF_SIZES)
        ]

    def fit(
        self, rows: Indices, configurations: Sequence[Configuration]
    ) -> Iterator[ForestPredictor]:
        training = TrainingSet(self.examples, rows, self.seed)
        labels_by_forest = training.target.forest_labels(training.labels)
        for configuration in configurations:
            leaf_size = LEAF_SIZES[configuration.trial]
            forests = [_grow_forest(training, labels, leaf_size) for labels in labels_by_forest]
            yield ForestPredictor(training.columns, training.target, forests, N_TREES)


class FitForest(FitTrees):
    """Chooses a forest's size of leaf on a split's source domains."""

    KIND = "forest_run"

    @property
    def method(self) -> MethodId:
        return MethodId(Forest.kind, Forest.kind)

    def search(self, examples: Examples, runtime: RuntimeConfig) -> Search:
        return ForestSearch(examples, self.seed)


class Forest(TreeMethod):
    """A random forest."""

    kind = "forest"
    predictor_class = ForestPredictor
    spec_class = FitForest
    description = "a random forest on {inputs}"
    simplicity = Simplicity.TREES
    rank = -4
    seconds_per_cell = 1.1e-6
    seconds_per_column = 5e-3

    @classmethod
    def describe_choice(cls, choice: Choice) -> str:
        leaf_size = choice.hyperparameters["leaf_size"]
        return f"Of {choice.tried} settings, the one with leaves of at least {leaf_size} examples"


def _grow_forest(training: TrainingSet, labels: Floats, leaf_size: int) -> Booster:
    """Return a forest for these labels. They must be centred, as a tree with no split gives 0."""
    training.data.set_label(labels)
    share_per_split = training.target.forest_feature_share(training.columns.width)
    # Each tree may see only some of the features, so LightGBM builds no histograms for the rest.
    share_per_tree = min(1, 3 * share_per_split)
    forest = training.new_booster(
        PARAMETERS
        | {
            "min_data_in_leaf": leaf_size,
            "feature_fraction": share_per_tree,
            "feature_fraction_bynode": share_per_split / share_per_tree,
        }
    )
    for _ in range(N_TREES):
        forest.update()
    return forest
