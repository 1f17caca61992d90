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
        name="linear_curves",
        kind="figure",
        function="dgflow.studies.linear.figures:linear_curves",
        origin="Reproduces Figure 1 of the complexity paper.",
        title="The score against C, on seen and on new domains",
        caption=(
            "Both curves are scored on the same test examples of one domain. For the new domain "
            "(novel, in the paper), the model was trained only on the other domains. For the seen "
            "domain, it was trained on as many examples from all the domains. The paper claims "
            "that the best C, marked by a vertical line, lies further left for the new domain. "
            "Curves are averaged over domains and seeds, and bands show the standard deviation "
            "over seeds."
        ),
    ),
    ReportItem(
        name="linear_selection",
        kind="table",
        function="dgflow.studies.linear.tables:linear_selection",
        origin="Reproduces Table 1 of the complexity paper. The oracle is dgflow's own addition.",
    ),
    ReportItem(
        name="linear_published",
        kind="table",
        function="dgflow.studies.linear.beside_paper:linear_published",
        per_dataset=True,
        needs="published results",
        origin="Sets this run beside the accuracies in Tables 1 to 7 of the complexity paper.",
    ),
    ReportItem(
        name="linear_published_c",
        kind="table",
        function="dgflow.studies.linear.beside_paper:linear_published_c",
        per_dataset=True,
        needs="published results",
        origin="Sets this run beside the values of C in Tables 2 to 7 of the complexity paper.",
    ),
    ReportItem(
        name="linear_by_domain",
        kind="table",
        function="dgflow.studies.linear.tables:linear_by_domain",
        per_dataset=True,
        origin=(
            "Reproduces Tables 2 to 7 of the complexity paper, which has one for each of its "
            "datasets."
        ),
    ),
    ReportItem(
        name="linear_domain_counts",
        kind="figure",
        function="dgflow.studies.linear.figures:linear_domain_counts",
        needs="domain counts",
        origin="This is dgflow's own test of a prediction of Theorem 1 of the complexity paper.",
        title="The same number of examples, from more and more domains",
        caption=(
            "Along each line, a fixed number of training examples is shared evenly between more "
            "and more source domains. The upper panel shows the held-out score, at the C that is "
            "best on average. The lower panel shows the C that is best on each held-out domain. "
            "The theorem predicts a better score and a larger best C with more domains. Points are "
            "means over held-out domains and seeds, and bars are standard errors over seeds."
        ),
    ),
    ReportItem(
        name="linear_samples",
        kind="table",
        function="dgflow.studies.linear.tables:linear_samples",
        per_dataset=True,
        needs="domain counts",
        origin="This is dgflow's own test of a prediction of Theorem 1 of the complexity paper.",
    ),
    ReportItem(
        name="linear_bound",
        kind="table",
        function="dgflow.studies.linear.tables:linear_bound",
        per_dataset=True,
        needs="classification",
        in_report="folded",
        origin=(
            "Evaluates Theorem 1 of the complexity paper, which the paper proves but does not "
            "compute."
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
        narrative="dgflow.studies.linear.narrative:narrate",
    ),
    report_items=REPORT_ITEMS,
)
