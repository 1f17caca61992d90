"""Declares the study `complexity`: its settings, its plan, and its tables and figures."""

from dgflow.experiments.unit import ReportCode
from dgflow.networks.plan import PAPER_SEEDS
from dgflow.studies.complexity.plan import plan
from dgflow.studies.complexity.settings import ComplexityExperiment, ComplexitySettings
from dgflow.studies.shared.jobs import ReportItem
from dgflow.studies.shared.study import Study

REPORT_ITEMS = (
    ReportItem(
        name="complexity_runs",
        kind="listing",
        function="dgflow.studies.complexity.tables:complexity_runs",
    ),
    ReportItem(
        name="complexity_selected",
        kind="listing",
        function="dgflow.studies.complexity.tables:complexity_selected",
    ),
    ReportItem(
        name="complexity_accuracy",
        kind="table",
        function="dgflow.studies.complexity.tables:complexity_accuracy",
        per_dataset=True,
    ),
    ReportItem(
        name="complexity_tradeoff",
        kind="figure",
        function="dgflow.studies.complexity.figures:complexity_tradeoff",
        needs="frozen features",
        title="Held-out accuracy against complexity",
        caption=(
            "Each trial of each algorithm at its selected checkpoint. Bars show the s.d. of "
            "complexity over held-out domains, and the standard error of accuracy over seeds, or "
            "with one seed over examples. Then the checkpoints of one long ERM run. Points are "
            "means over held-out domains and seeds."
        ),
    ),
    ReportItem(
        name="complexity_by_domain",
        kind="figure",
        function="dgflow.studies.complexity.figures:complexity_by_domain",
        needs="frozen features",
        per_dataset=True,
        title="Accuracy against complexity, by held-out domain",
        caption=(
            "Each point is one trial of an algorithm, averaged over seeds. The last panel "
            "averages all domains, and bars are as in the figure above. Of more than 27 domains, "
            "27 are drawn, evenly spaced in order of name."
        ),
    ),
)

STUDY = Study(
    title="Complexity of networks",
    settings=ComplexitySettings,
    experiment=ComplexityExperiment,
    default_seeds=PAPER_SEEDS,
    plan=plan,
    with_two_domains="selection: [training_domain, oracle]",
    report_code=ReportCode(
        results="dgflow.studies.complexity.results:ComplexityResults",
        evidence="dgflow.studies.complexity.claims:collect_evidence",
    ),
    report_items=REPORT_ITEMS,
)
