"""The candidates that `dgflow compare` writes into a new config, which depend on the data."""

from dataclasses import dataclass

from dgflow.data.survey import Survey

N_SEEDS = 3
IMAGE_BACKBONES = ["dinov2_small", "dinov2_small+resnet18_a1"]
TEXT_BACKBONES = ["e5_small", "tfidf"]
"""The encoder is far more accurate on English, and tfidf covers other languages and long texts."""
MOST_COLUMNS_FOR_TREES = 1000
"""Trees take time in proportion to the columns, which count once for each of several classes."""
FEWEST_ROWS_FOR_A_NETWORK = 2000
"""Training a network on a smaller table would take longer than everything else together."""


@dataclass(frozen=True)
class Comparison:
    """What to compare on one dataset.

    Attributes
    ----------
    backbones, methods : list of str
    seeds : int
        The number of seeds.
    """

    backbones: list[str]
    methods: list[str]
    seeds: int


def default_comparison(survey: Survey) -> Comparison:
    """Return the comparison that suits a dataset. docs/explanation/candidates.md says why."""
    if survey.has_text:
        return _comparison_for_text(survey)
    # Only a dataset of feature vectors has a width. Images need a network.
    if not survey.width:
        return Comparison(IMAGE_BACKBONES, ["linear", "ensemble"], N_SEEDS)

    n_examples = sum(domain.size for domain in survey.domains.values())
    suits_trees = _suits_trees(survey)

    methods = ["linear"]
    if suits_trees:
        methods += ["boosting", "forest"]
    if not suits_trees or n_examples >= FEWEST_ROWS_FOR_A_NETWORK:
        methods.append("ERM")
    return Comparison(["raw"], [*methods, "ensemble"], N_SEEDS)


def _comparison_for_text(survey: Survey) -> Comparison:
    """Return the comparison for texts. Any other columns are also tried alone, and with trees."""
    if not survey.feature_names:
        return Comparison(TEXT_BACKBONES, ["linear", "ensemble"], N_SEEDS)
    methods = ["linear", "boosting"] if _suits_trees(survey) else ["linear"]
    return Comparison([*TEXT_BACKBONES, "raw"], [*methods, "ensemble"], N_SEEDS)


def _suits_trees(survey: Survey) -> bool:
    """Return whether a dataset has named columns, and few enough of them for its classes."""
    trees_per_round = len(survey.classes) if len(survey.classes) > 2 else 1
    return 0 < len(survey.feature_names) * trees_per_round <= MOST_COLUMNS_FOR_TREES
