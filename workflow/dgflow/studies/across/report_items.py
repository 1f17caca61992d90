"""Lists the tables and the figure of the verdicts across datasets."""

from dgflow.studies.shared.jobs import ReportItem

SECTION = "Across datasets"

REPORT_ITEMS = (
    ReportItem(
        name="across_datasets_effects",
        kind="listing",
        function="dgflow.studies.across.tables:across_datasets_effects",
    ),
    ReportItem(
        name="across_datasets",
        kind="table",
        function="dgflow.studies.across.tables:across_datasets",
    ),
    ReportItem(
        name="across_datasets_forest",
        kind="figure",
        function="dgflow.studies.across.figures:forest_plot",
        title="The effect on each dataset, and the typical effect",
        caption=(
            "Each point is the mean effect on one dataset, and its bar is a confidence interval "
            "for new domains of that dataset. A bar that runs off the axis is cut there. The "
            "diamonds in the last row are the typical effect across the datasets, with its "
            "confidence interval. A claim is supported if that interval lies wholly in the shaded "
            "region."
        ),
    ),
)
