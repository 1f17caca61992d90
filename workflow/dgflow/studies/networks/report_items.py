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
        kind="figure",
        function="dgflow.studies.networks.figures:learning_curves",
        needs="networks",
        per_dataset=True,
        title="Learning curves",
        caption=(
            "Each method's selected trials, averaged over seeds and held-out domains. A curve "
            "that still improves at its end asks for more steps. Dashes mark proportional batches "
            "or fine-tuning beside a solid line of the same colour."
        ),
    ),
)
