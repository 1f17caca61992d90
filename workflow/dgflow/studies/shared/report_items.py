"""Lists the tables and figures that every study contributes to."""

from dgflow.studies.shared.jobs import ReportItem

REPORT_ITEMS = (
    ReportItem(
        name="claims",
        kind="listing",
        function="dgflow.studies.shared.tables:claims",
        needs="claims",
    ),
    ReportItem(
        name="verdicts",
        kind="table",
        function="dgflow.studies.shared.tables:verdicts",
        needs="claims",
        in_report="no",
    ),
    ReportItem(
        name="class_accuracy",
        kind="table",
        function="dgflow.studies.shared.tables:class_accuracy",
        needs="classification",
        per_dataset=True,
    ),
    ReportItem(
        name="flagged_runs",
        kind="table",
        function="dgflow.studies.shared.tables:flagged_runs",
        needs="data",
    ),
    ReportItem(
        name="data_problems",
        kind="table",
        function="dgflow.studies.shared.tables:data_problems",
        needs="data",
    ),
    ReportItem(
        name="claim_effects",
        kind="figure",
        function="dgflow.studies.shared.figures:claim_effects",
        needs="claims",
        in_report="first",
        title="The effect behind each claim",
        caption=(
            "Each marker is the effect that was measured for a claim, and its bar is a confidence "
            "interval. The arrowhead stands at the claim's threshold, and points to the side on "
            "which the claim is true. A claim is supported if its whole bar lies on that side."
        ),
    ),
)
