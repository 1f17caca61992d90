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
        name="variance_published",
        kind="table",
        function="dgflow.studies.variance.beside_paper:variance_published",
        per_dataset=True,
        needs="published results",
        origin="Sets this run beside Table 1 of the variance paper.",
    ),
    ReportItem(
        name="variance_accuracy",
        kind="table",
        function="dgflow.studies.variance.tables:variance_accuracy",
        per_dataset=True,
        origin=(
            "Reproduces Table 1 of the variance paper. ERM and the held-out rows are dgflow's own "
            "additions."
        ),
    ),
    ReportItem(
        name="variance_lambda",
        kind="figure",
        function="dgflow.studies.variance.figures:variance_lambda",
        origin="This is dgflow's own addition, and is not in the variance paper.",
        title="The gain over ERM against the weight of the penalty",
        caption=(
            "Each marker compares one trial of a penalty with the trial of ERM that has the same "
            "seed, learning rate, batch size, weight decay and dropout. Above the dashed line, the "
            "penalty did better than ERM. Both are taken at their best checkpoints and averaged "
            "over held-out domains. If ERM was not run, the markers show plain scores, and a "
            "larger marker means a higher learning rate."
        ),
    ),
    ReportItem(
        name="variance_worst_case",
        kind="figure",
        function="dgflow.studies.variance.figures:variance_worst_case",
        in_report="folded",
        origin="This is dgflow's own illustration of Theorems 3 and 5 of the variance paper.",
        title="The worst risk when the mixture of source domains shifts",
        caption=(
            "The paper shows that weighting correction guards against a shift in how common each "
            "source domain is. Each line gives a method's validation risk (mean loss) under the "
            "worst such shift of size at most ρ, measured as a χ² divergence. At ρ = 0 the domains "
            "keep their shares in training, or the anchor weights if those are set. Lower is "
            "better. Lines are averaged over seeds and held-out domains."
        ),
    ),
    ReportItem(
        name="variance_split",
        kind="table",
        function="dgflow.studies.variance.tables:variance_split",
        in_report="folded",
        origin=(
            "Evaluates Equation 6 and the F-test of Section 2.2 of the variance paper, which the "
            "paper does not compute."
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
        narrative="dgflow.studies.variance.narrative:narrate",
    ),
    report_items=REPORT_ITEMS,
)
