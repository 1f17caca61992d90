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
        name="complexity_tradeoff",
        kind="figure",
        function="dgflow.studies.complexity.figures:complexity_tradeoff",
        needs="frozen features",
        origin="Reproduces Figure 2 of the complexity paper.",
        title="Held-out accuracy against complexity",
        caption=(
            "Each hollow marker is one trial of an algorithm at its best checkpoint, averaged over "
            "held-out domains and seeds. Horizontal bars show the standard deviation of complexity "
            "over held-out domains. Vertical bars show the standard error of accuracy over seeds, "
            "or over test examples if there is only one seed. The grey dots, if any, follow one "
            "long run of ERM, whose complexity grows as it trains. The paper claims that markers "
            "and dots follow much the same curve."
        ),
    ),
    ReportItem(
        name="complexity_by_domain",
        kind="figure",
        function="dgflow.studies.complexity.figures:complexity_by_domain",
        needs="frozen features",
        per_dataset=True,
        origin="Reproduces Figure 3 of the complexity paper.",
        title="Accuracy against complexity, for each held-out domain",
        caption=(
            "Each marker is one trial of an algorithm at its best checkpoint, averaged over seeds. "
            "The last panel averages the held-out domains. Vertical bars show the standard error "
            "of accuracy, and horizontal bars the standard deviation of complexity over the "
            "domains. At most 27 domains have a panel of their own."
        ),
    ),
    ReportItem(
        name="complexity_accuracy",
        kind="table",
        function="dgflow.studies.complexity.tables:complexity_accuracy",
        per_dataset=True,
        origin=(
            "This is dgflow's own addition. The complexity paper shows these accuracies only in "
            "figures."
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
        narrative="dgflow.studies.complexity.narrative:narrate",
    ),
    report_items=REPORT_ITEMS,
)
