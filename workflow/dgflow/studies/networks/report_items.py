"""Lists the tables and figures that every study of networks contributes to."""

from dgflow.studies.shared.jobs import ReportItem

REPORT_ITEMS = (
    ReportItem(
        name="trials",
        kind="listing",
        function="dgflow.studies.networks.tables:trials",
        needs="networks",
    ),
    ReportItem(
        name="learning_curves",
        kind="listing",
        function="dgflow.studies.networks.curves:learning_curves",
        needs="networks",
    ),
    ReportItem(
        name="learning_curves",
        kind="figure",
        function="dgflow.studies.networks.figures:learning_curves",
        needs="networks",
        per_dataset=True,
        title="Learning curves",
        caption=(
            "Validation score (above) and held-out score (below) during training. Each curve is "
            "the mean of a method's selected trials over seeds and held-out domains. If a "
            "validation curve is still improving at its end, train for more steps. Where an "
            "algorithm appears twice, the dashed line is its variant with proportional batches or "
            "with fine-tuning."
        ),
    ),
)
