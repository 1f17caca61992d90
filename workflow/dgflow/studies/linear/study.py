"""Declares the study `linear`: its settings, its plan, and its tables and figures."""

from dgflow.experiments.unit import ReportCode
from dgflow.studies.linear.plan import DEFAULT_SEEDS, plan
from dgflow.studies.linear.settings import LinearExperiment, LinearSettings
from dgflow.studies.shared.jobs import ReportItem
from dgflow.studies.shared.study import Study

REPORT_ITEMS = (
    ReportItem(
        name="linear_runs",
        kind="listing",
        function="dgflow.studies.linear.tables:linear_runs",
    ),
    ReportItem(
        name="linear_paths",
        kind="listing",
        function="dgflow.studies.linear.tables:linear_paths",
    ),
    ReportItem(
        name="linear_selection",
        kind="table",
        function="dgflow.studies.linear.tables:linear_selection",
    ),
    ReportItem(
        name="linear_by_domain",
        kind="table",
        function="dgflow.studies.linear.tables:linear_by_domain",
        per_dataset=True,
    ),
    ReportItem(
        name="linear_published",
        kind="table",
        function="dgflow.studies.linear.tables:linear_published",
        per_dataset=True,
        needs="published results",
    ),
    ReportItem(
        name="linear_bound",
        kind="table",
        function="dgflow.studies.linear.tables:linear_bound",
        per_dataset=True,
        needs="classification",
        in_report="folded",
    ),
    ReportItem(
        name="linear_samples",
        kind="table",
        function="dgflow.studies.linear.tables:linear_samples",
        per_dataset=True,
        needs="domain counts",
    ),
    ReportItem(
        name="linear_curves",
        kind="figure",
        function="dgflow.studies.linear.figures:linear_curves",
        title="The score against C, on seen and novel domains",
        caption=(
            "Both curves are scored on the target domain's test split, and averaged over targets "
            "and seeds. A seen target is among the training domains, at the same total size. "
            "Vertical lines mark the best C; bands show the s.d. over seeds."
        ),
    ),
    ReportItem(
        name="linear_domain_counts",
        kind="figure",
        function="dgflow.studies.linear.figures:linear_domain_counts",
        needs="domain counts",
        title="More domains, at the same total of examples",
        caption=(
            "Each line is one total of training examples, which the source domains share evenly. "
            "Above, the held-out score at the C that is best on average; below, the C that is best "
            "on each held-out domain. Points are means over held-out domains and seeds, and bars "
            "are standard errors over seeds."
        ),
    ),
)

STUDY = Study(
    title="Linear models",
    settings=LinearSettings,
    experiment=LinearExperiment,
    default_seeds=DEFAULT_SEEDS,
    plan=plan,
    with_two_domains="selection: [instance_wise, oracle]",
    report_code=ReportCode(
        results="dgflow.studies.linear.results:LinearResults",
        evidence="dgflow.studies.linear.claims:collect_evidence",
        pooled_evidence="dgflow.studies.linear.claims:collect_pooled_evidence",
    ),
    report_items=REPORT_ITEMS,
)
