"""Scores a model on labelled examples, beside the constant answer and the promised range."""

from collections.abc import Sequence

import numpy as np

from dgflow.core.names import format_count, join_names
from dgflow.data.rows import Names
from dgflow.evaluation.metrics import Metric
from dgflow.evaluation.shift.left_out import rows_by_group
from dgflow.models.evaluating import promised_range
from dgflow.models.evaluating.details import add_calibration, add_classes, add_coverage
from dgflow.models.evaluating.findings import Findings, worst_first_table
from dgflow.models.evaluating.predictions import Predictions, Score
from dgflow.models.evaluating.sample import Sample
from dgflow.models.record import SavedModel
from dgflow.models.scorer import Scorer
from dgflow.report.table import MISSING, Table

VERDICT_WORDS = {
    "inside": "inside",
    "within_error": ("within sampling error"),
    "worse": "worse",
    "better": "better",
    "no_range": "none",
}


def judge_with_labels(sample: Sample, scorer: Scorer) -> Findings:
    """Return every metric with its interval, and what a reader needs to judge them by."""
    saved = scorer.saved
    findings = Findings()
    if not len(sample.scores):
        for metric in saved.task.metrics:
            findings.values |= Score().entries(metric.name)
        findings.values |= dict.fromkeys(["in_promised_range", "constant", "calibration"])
        return findings

    predictions = Predictions.of(sample, scorer)
    # The scale sets the decimals that are shown, and one label alone has none.
    values = np.concatenate([predictions.labels, predictions.predicted])
    metrics = [metric.scaled_to(values) for metric in saved.task.metrics]
    scores = {metric.name: predictions.score(metric) for metric in metrics}
    for name, score in scores.items():
        findings.values |= score.entries(name)
    main = _main_metric(saved, metrics, scores)
    findings.values["metric"] = main.name
    findings.sentences.append(_headline(main, scores[main.name], len(predictions.labels)))

    verdict = promised_range.judge(scores[main.name], saved.expectation, main)
    findings.values |= {
        "promised_range": promised_range.entries(saved.expectation),
        "range_verdict": verdict,
        "in_promised_range": promised_range.IS_IN_RANGE[verdict],
    }
    findings.sentences.append(promised_range.describe(verdict, saved.expectation, main))

    _add_constant(findings, predictions, saved, metrics)
    if findings.values["constant"]:
        findings.sentences.append(_compare_with_constant(findings, main, scores[main.name]))
    if saved.classes and main.name == "accuracy":
        findings.sentences += _compare_with_majority(findings)
    findings.tables.append(_table_of_scores(findings, metrics, scores))
    _add_domains(findings, predictions, sample.domains, saved, main)
    if saved.interval:
        add_coverage(findings, predictions, saved.interval)
    else:
        add_classes(findings, predictions)
        add_calibration(findings, predictions)
    findings.notes += _describe_known_domains(sample.domains, saved)
    findings.notes += _describe_groups(predictions)
    return findings


def _main_metric(saved: SavedModel, metrics: Sequence[Metric], scores: dict[str, Score]) -> Metric:
    """Return the metric that the model was chosen by, or the default if that has no value here."""
    chosen_by = saved.expectation or saved.choice
    name = saved.task.default_metric.name
    if chosen_by and scores.get(chosen_by.metric, Score()).value is not None:
        name = chosen_by.metric
    return next(metric for metric in metrics if metric.name == name)


def _format(metric: Metric, value: float | None) -> str:
    return MISSING if value is None else metric.format_value(value)


def _headline(metric: Metric, score: Score, n_examples: int) -> str:
    result = (
        f"{metric.heading} is {_format(metric, score.value)} on "
        f"{format_count(n_examples, 'example')}"
    )
    if score.low is None or score.high is None:
        return f"{result}. That is too few for a confidence interval."
    return f"{result} (95% confidence interval {score.format_interval(metric)})."


def _add_constant(
    findings: Findings, predictions: Predictions, saved: SavedModel, metrics: Sequence[Metric]
) -> None:
    """Add the scores of the training data's constant answer, and this input's majority class."""
    findings.values["constant"] = None
    if training := saved.training_labels:
        answer: str | float
        if saved.classes:
            answer = saved.classes[int(np.argmax(training.class_counts))]
        else:
            answer = training.constants[0]
        scores = {
            metric.name: predictions.score_of_constant(metric, training) for metric in metrics
        }
        findings.values["constant"] = {"answer": answer, **scores}
    if saved.classes:
        class_sizes = np.bincount(predictions.labels)
        findings.values["majority_class"] = predictions.classes[int(class_sizes.argmax())]
        findings.values["majority_share"] = float(class_sizes.max() / class_sizes.sum())


def _compare_with_constant(findings: Findings, metric: Metric, score: Score) -> str:
    constant = findings.values["constant"]
    baseline = constant[metric.name]
    if baseline is None or score.value is None:
        return f"The constant baseline has no {metric.title} on these examples."
    worst_end = score.low if metric.greater_is_better else score.high
    if worst_end is not None and metric.sign * (worst_end - baseline) > 0:
        comparison = "clearly better than"
    elif metric.sign * (score.value - baseline) > 0:
        comparison = "better, but not clearly better, than"
    else:
        comparison = "no better than"

    if metric.task == "regression":
        guess = f"the training data's {'median' if metric.name == 'mae' else 'mean'}"
    elif metric.judges_labels:
        guess = f"'{constant['answer']}', the most common class in training"
    else:
        guess = "the class frequencies of the training data"
    return (
        f"The model is {comparison} always predicting {guess}, which scores "
        f"{metric.format_value(baseline)}."
    )


def _compare_with_majority(findings: Findings) -> list[str]:
    """Return a sentence if another constant answer than the training data's beats the model."""
    values = findings.values
    is_training_answer = (values["constant"] or {}).get("answer") == values["majority_class"]
    if is_training_answer or values["accuracy"] >= values["majority_share"]:
        return []
    return [
        f"The most common class in these examples is '{values['majority_class']}'. Always "
        f"predicting it would score {values['majority_share']:.1%}, which beats the model."
    ]


def _table_of_scores(
    findings: Findings, metrics: Sequence[Metric], scores: dict[str, Score]
) -> Table:
    values = findings.values
    constant = values["constant"] or {}
    rows = [
        [
            metric.heading,
            _format(metric, scores[metric.name].value),
            scores[metric.name].format_interval(metric),
            _format(metric, constant.get(metric.name)),
        ]
        for metric in metrics
    ]
    caption = (
        "Constant is a baseline that gives every example the same prediction, chosen on the "
        "training data."
    )
    if "majority_class" in values:
        caption += (
            f" The most common class here is '{values['majority_class']}', with "
            f"{values['majority_share']:.1%} of the examples."
        )
    return Table("Scores", caption, ["Metric", "Model", "95% interval", "Constant"], rows)


def _add_domains(
    findings: Findings, predictions: Predictions, domains: Names, saved: SavedModel, metric: Metric
) -> None:
    """Add the score on each domain, with the worst first, if the input has several."""
    findings.values["domains"] = []
    names, codes, sizes = np.unique(domains, return_inverse=True, return_counts=True)
    if len(names) < 2:
        return
    scores = [predictions.at(rows).score(metric) for rows in rows_by_group(codes)]

    def merit(index: int) -> float:
        value = scores[index].value
        return np.inf if value is None else metric.sign * value

    rows = []
    for index in sorted(range(len(names)), key=merit):
        score = scores[index]
        verdict = promised_range.judge(score, saved.expectation, metric)
        identity = {"name": names[index], "examples": int(sizes[index])}
        findings.values["domains"].append(
            identity | score.entries(metric.name) | {"range_verdict": verdict}
        )
        rows.append(
            [
                names[index] or "(none)",
                f"{sizes[index]:,}",
                _format(metric, score.value),
                score.format_interval(metric),
                VERDICT_WORDS[verdict],
            ]
        )

    worst_name, n_in_worst, worst_score, *_ = rows[0]
    findings.sentences.append(
        f"Of the {len(names):,} domains, the worst is '{worst_name}', with {worst_score} "
        f"{metric.title} (n = {n_in_worst})."
    )
    columns = ["Domain", "Examples", metric.heading, "95% interval", "Expected range"]
    caption = (
        "Each domain is scored separately, and the worst come first. The last column compares the "
        "score with the range expected on a new domain."
    )
    findings.tables.append(worst_first_table("Domains", caption, columns, rows))


def _describe_known_domains(domains: Names, saved: SavedModel) -> list[str]:
    fitted = saved.choice or saved.calibration or saved.interval
    known = sorted(set(domains.tolist()).intersection(fitted.domains if fitted else []))
    if not known:
        return []
    return [
        f"The model was trained on data from {join_names(known, 3)}. It may do worse on a new "
        "domain than on those."
    ]


def _describe_groups(predictions: Predictions) -> list[str]:
    names = np.unique(predictions.groups)
    n_groups = np.count_nonzero(names != "")
    if not n_groups:
        return []
    if len(names) == 1:
        return [
            f"All examples belong to the group '{names[0]}', so the confidence intervals apply "
            "only to that group."
        ]
    return [
        f"The confidence intervals allow for correlation within each of the {n_groups:,} groups."
    ]
