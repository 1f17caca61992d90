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
        origin=(
            "This is dgflow's own addition. It pools two claims of the complexity paper, and asks "
            "two questions of its own about variance penalties, as far as those studies were run."
        ),
        caption=(
            "Each point is the mean effect on one dataset. Its bar is a confidence interval that "
            "allows for other domains than those at hand, and is not widened for the number of "
            "claims. A bar that runs off the axis is cut there. A diamond in the last row is "
            "tallest at the typical effect, and as wide as its confidence interval. The dashed "
            "line is the claim's threshold. The claim is supported if a diamond lies wholly "
            "beyond it, in the shaded region, and contradicted if all lie wholly outside."
        ),
    ),
)
