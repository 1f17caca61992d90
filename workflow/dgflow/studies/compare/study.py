"""Declares the study `compare`: its settings, its plan, and its tables and figures."""

from dgflow.experiments.unit import ReportCode
from dgflow.studies.compare.plan import DEFAULT_SEEDS, plan, plan_candidates
from dgflow.studies.compare.settings import CompareExperiment, CompareSettings
from dgflow.studies.shared.jobs import ReportItem
from dgflow.studies.shared.study import Study

REPORT_ITEMS = (
    ReportItem(
        name="compare_runs",
        kind="listing",
        function="dgflow.studies.compare.tables:compare_runs",
    ),
    ReportItem(
        name="leaderboard",
        kind="listing",
        function="dgflow.studies.compare.tables:leaderboard_listing",
    ),
    ReportItem(
        name="leaderboard",
        kind="table",
        function="dgflow.studies.compare.tables:dataset_leaderboard",
        per_dataset=True,
        in_report="first",
    ),
    ReportItem(
        name="compare_by_domain",
        kind="table",
        function="dgflow.studies.compare.tables:compare_by_domain",
        per_dataset=True,
    ),
    ReportItem(
        name="compare_metrics",
        kind="table",
        function="dgflow.studies.compare.tables:compare_metrics",
        per_dataset=True,
    ),
    ReportItem(
        name="ablations",
        kind="listing",
        function="dgflow.studies.compare.ablations:ablation_listing",
        needs="ablations",
    ),
    ReportItem(
        name="ablation_runs",
        kind="listing",
        function="dgflow.studies.compare.ablations:ablation_runs",
        needs="ablations",
    ),
    ReportItem(
        name="ablations",
        kind="table",
        function="dgflow.studies.compare.ablations:ablation_table",
        needs="ablations",
        per_dataset=True,
    ),
    ReportItem(
        name="ablation_curves",
        kind="figure",
        function="dgflow.studies.compare.ablation_curves:ablation_curves",
        needs="ablations",
        per_dataset=True,
        title="Ablation curves",
        caption=(
            "A method's mean score at each value of one hyperparameter, on the test domains "
            "(above) and on validation data (below). The dashed line is the baseline's test score. "
            "Bars are 95% confidence intervals over seeds and test examples. Choose a value by "
            "its validation score, since the best test score is optimistic."
        ),
    ),
    ReportItem(
        name="model_confusions",
        kind="listing",
        function="dgflow.studies.compare.tables:model_confusions",
        needs="classification",
    ),
    ReportItem(
        name="model_classes",
        kind="table",
        function="dgflow.studies.compare.tables:model_classes",
        needs="classification",
        per_dataset=True,
        in_report="model",
    ),
    ReportItem(
        name="model_probabilities",
        kind="table",
        function="dgflow.studies.compare.tables:model_probabilities",
        needs="classification",
        per_dataset=True,
        in_report="model",
    ),
    ReportItem(
        name="model_review",
        kind="table",
        function="dgflow.studies.compare.review:model_review",
        needs="classification",
        per_dataset=True,
        in_report="model",
    ),
    ReportItem(
        name="compare_differences",
        kind="figure",
        function="dgflow.studies.compare.figures:compare_differences",
        per_dataset=True,
        in_report="first",
        title="Differences from the baseline",
        caption=(
            "Each candidate's difference from the baseline, with 95% confidence intervals. A "
            "thick bar allows for other seeds and other test examples from the same domains. A "
            "thin bar also allows for new domains. The mean scores are listed on the right. The "
            "constant predictor is not shown if every method beats it."
        ),
    ),
    ReportItem(
        name="compare_over_time",
        kind="figure",
        function="dgflow.studies.compare.over_time:compare_over_time",
        per_dataset=True,
        needs="time",
        in_report="first",
        title="Scores over time",
        caption=(
            "Each candidate's score on each domain after training on all earlier domains, "
            "averaged over seeds. The recommended candidate is marked *, and its band runs from "
            "its lowest to its highest seed."
        ),
    ),
    ReportItem(
        name="model_reliability",
        kind="figure",
        function="dgflow.studies.compare.figures:model_reliability",
        needs="classification",
        per_dataset=True,
        in_report="model",
        title="Reliability on new domains",
        caption=(
            "The recommended candidate's accuracy against the probability that it gives its "
            "prediction, in 15 bins of equal size. A well-calibrated model follows the diagonal, "
            "and an overconfident one lies below it."
        ),
    ),
    ReportItem(
        name="model_review_curves",
        kind="figure",
        function="dgflow.studies.compare.review:model_review_curves",
        needs="classification",
        per_dataset=True,
        in_report="model",
        title="Accuracy against the share reviewed",
        caption=(
            "Suppose that a person reviews the recommended candidate's least certain "
            "predictions. Each line shows the accuracy of the remaining predictions in one test "
            "domain. A black dot marks where a review that aims for 95% accuracy would stop, "
            "using a threshold set on the other domains. A dot below the dashed line has missed "
            "that target."
        ),
    ),
    ReportItem(
        name="model_confusion",
        kind="figure",
        function="dgflow.studies.compare.figures:model_confusion",
        needs="classification",
        per_dataset=True,
        in_report="model",
        title="Confusion in each test domain",
        caption=(
            "The recommended candidate's confusion matrices, over all seeds. Each row is a true "
            "class, and shows the percentage of its examples that were predicted as each class. "
            "At most 12 domains and 20 classes are shown: those with the lowest recall."
        ),
    ),
    ReportItem(
        name="domain_differences",
        kind="table",
        function="dgflow.studies.compare.weak_domain:domain_differences",
        per_dataset=True,
        in_report="model",
        reads_profiles=True,
    ),
    ReportItem(
        name="domain_map",
        kind="figure",
        function="dgflow.studies.compare.domain_map:domain_map",
        per_dataset=True,
        in_report="model",
        reads_profiles=True,
        title="Map of the domains",
        caption=(
            "A sample of each domain's examples, on the first two principal components of their "
            "features. Large markers are the domains' medians, and extreme examples are drawn at "
            "the edge. Domains that overlap here may still differ in other directions."
        ),
    ),
    ReportItem(
        name="model_errors",
        kind="table",
        function="dgflow.studies.compare.residuals:model_errors",
        needs="regression",
        per_dataset=True,
        in_report="model",
    ),
    ReportItem(
        name="model_fit",
        kind="figure",
        function="dgflow.studies.compare.residuals:model_fit",
        needs="regression",
        per_dataset=True,
        in_report="model",
        title="Predicted against true values",
        caption=(
            "The recommended candidate's predictions with the first seed, for up to 1,000 "
            "examples of each test domain. At most 12 domains are shown: those with the largest "
            "mean absolute error."
        ),
    ),
    ReportItem(
        name="model_residuals",
        kind="figure",
        function="dgflow.studies.compare.residuals:model_residuals",
        needs="regression",
        per_dataset=True,
        in_report="model",
        title="Residuals in each test domain",
        caption=(
            "The spread of the recommended candidate's errors in each test domain. Bars to the "
            "left of 0 mean that its predictions are too low. Where a thin line leaves the grey "
            "band, the prediction interval is too narrow for that domain. At most 50 domains are "
            "shown: those with the largest mean absolute error."
        ),
    ),
)

STUDY = Study(
    title="Comparison",
    settings=CompareSettings,
    experiment=CompareExperiment,
    default_seeds=DEFAULT_SEEDS,
    plan=plan,
    with_two_domains="splits: auto",
    join=plan_candidates,
    report_code=ReportCode(
        results="dgflow.studies.compare.results:CompareResults",
        answers="dgflow.studies.compare.answer:answers",
        model_cards="dgflow.studies.compare.model_card:model_cards",
    ),
    report_items=REPORT_ITEMS,
)
