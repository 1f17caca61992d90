"""Declares the study `variance`: its settings, its plan, and its tables and figures."""

from dgflow.experiments.unit import ReportCode
from dgflow.networks.plan import PAPER_SEEDS
from dgflow.studies.shared.jobs import ReportItem
from dgflow.studies.shared.study import Study
from dgflow.studies.variance.plan import plan
from dgflow.studies.variance.settings import VarianceExperiment, VarianceSettings

REPORT_ITEMS = (
    ReportItem(
        name="variance_runs",
        kind="listing",
        function="dgflow.studies.variance.tables:variance_runs",
    ),
    ReportItem(
        name="variance_risks",
        kind="listing",
        function="dgflow.studies.variance.tables:variance_risks",
    ),
    ReportItem(
        name="variance_accuracy",
        kind="table",
        function="dgflow.studies.variance.tables:variance_accuracy",
        per_dataset=True,
    ),
    ReportItem(
        name="variance_published",
        kind="table",
        function="dgflow.studies.variance.tables:variance_published",
        per_dataset=True,
        needs="published results",
    ),
    ReportItem(
        name="variance_split",
        kind="table",
        function="dgflow.studies.variance.tables:variance_split",
    ),
    ReportItem(
        name="variance_lambda",
        kind="figure",
        function="dgflow.studies.variance.figures:variance_lambda",
        title="What λ adds to ERM",
        caption=(
            "Each point is one trial of one seed at its best checkpoint, averaged over held-out "
            "domains, less ERM's same trial. The two share their learning rate, batch size, "
            "weight decay and dropout, which leaves λ and whatever else the method sets. Above the "
            "dashed line is better than ERM. Where ERM was not run, the markers are plain scores, "
            "and larger ones have a higher learning rate."
        ),
    ),
    ReportItem(
        name="variance_worst_case",
        kind="figure",
        function="dgflow.studies.variance.figures:variance_worst_case",
        title="Worst-case risk against ρ",
        caption=(
            "The selected models' exact worst validation risk over mixtures of the source domains "
            "within χ² distance ρ of the anchor, averaged over seeds and held-out domains. Lower "
            "is better."
        ),
    ),
)

STUDY = Study(
    title="Variance penalties",
    settings=VarianceSettings,
    experiment=VarianceExperiment,
    default_seeds=PAPER_SEEDS,
    plan=plan,
    report_code=ReportCode(
        results="dgflow.studies.variance.results:VarianceResults",
        evidence="dgflow.studies.variance.claims:collect_evidence",
        pooled_evidence="dgflow.studies.variance.claims:collect_pooled_evidence",
    ),
    report_items=REPORT_ITEMS,
)
