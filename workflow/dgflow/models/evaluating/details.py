"""The findings beside the metrics: the worst classes, and whether the model is calibrated."""

import numpy as np

from dgflow.core.names import format_count, join_names
from dgflow.evaluation.calibration import calibration_error, merge_bins
from dgflow.evaluation.metrics import METRICS
from dgflow.evaluation.prediction_intervals import PredictionInterval
from dgflow.models.evaluating.findings import Findings, worst_first_table
from dgflow.models.evaluating.predictions import Predictions, Score
from dgflow.report.table import MISSING, Table

ACCURACY = METRICS["accuracy"]
N_CLASSES_NAMED = 3
CONFIDENCE_EDGES = (0, 0.5, 0.7, 0.9, 0.99, 1)


def add_classes(findings: Findings, predictions: Predictions) -> None:
    """Add the accuracy on each class, with the worst first, and name any unknown classes."""
    names = predictions.classes
    labels = predictions.labels
    n_known = predictions.outputs.shape[1]
    by_class = {label: predictions.at(labels == label) for label in np.unique(labels).tolist()}
    worst_first = sorted(by_class, key=lambda label: by_class[label].is_correct.mean())

    entries = []
    rows = []
    for label in worst_first:
        members = by_class[label]
        score = members.share(members.is_correct)
        mistakes = members.predicted[~members.is_correct]
        mistaken_for = names[int(np.bincount(mistakes).argmax())] if len(mistakes) else None
        identity = {"name": names[label], "examples": len(members.labels)}
        entries.append(identity | score.entries("accuracy") | {"mistaken_for": mistaken_for})
        name = names[label] if label < n_known else f"{names[label]} (unknown to the model)"
        rows.append([name, *_cells(members, score), mistaken_for or MISSING])

    unknown = {names[label]: len(by_class[label].labels) for label in by_class if label >= n_known}
    findings.values |= {"classes": entries, "unknown_classes": unknown}
    columns = ["True class", "Examples", "Accuracy", "95% interval", "Most often mistaken for"]
    caption = "The worst classes come first."
    findings.tables.append(worst_first_table("Classes", caption, columns, rows))

    overall_accuracy = predictions.is_correct.mean()
    worst = [
        f"'{entry['name']}' ({entry['accuracy']:.0%}, n = {entry['examples']:,})"
        for entry in entries[:N_CLASSES_NAMED]
        if entry["accuracy"] < overall_accuracy
    ]
    if worst:
        findings.sentences.append(f"By class, accuracy is lowest on {join_names(worst)}.")
    absent = [f"'{names[label]}'" for label in range(n_known) if label not in by_class]
    if absent:
        findings.notes.append(
            f"There are no examples of {join_names(absent)}, so the scores cover only the other "
            "classes."
        )
    if unknown:
        quoted_names = join_names([f"'{name}'" for name in unknown])
        findings.warnings.append(
            f"The model does not know the class {quoted_names}, which counts as an error in "
            f"{format_count(sum(unknown.values()), 'example')}. AUROC and log loss leave such "
            "examples out."
        )


def add_calibration(findings: Findings, predictions: Predictions) -> None:
    """Add how the probabilities of the predicted labels compare with how often those are right."""
    if not predictions.is_calibrated:
        findings.values["calibration"] = None
        findings.notes.append(
            "This model gives no probabilities, so log loss and calibration cannot be measured."
        )
        return
    is_correct = predictions.is_correct
    confidence = predictions.outputs[np.arange(len(is_correct)), predictions.predicted]
    bins = merge_bins(np.column_stack([confidence, is_correct, np.ones(len(is_correct))]))
    mean_confidence = float(confidence.mean())
    ece = calibration_error(bins)
    findings.values["calibration"] = {"mean_confidence": mean_confidence, "ece": ece}

    accuracy = predictions.share(is_correct)
    verdict = _place(mean_confidence, accuracy, "underconfident", "overconfident")
    findings.sentences.append(
        f"The model's mean confidence is {mean_confidence:.1%} and its accuracy is "
        f"{accuracy.value:.1%}, {verdict}."
    )

    rows = []
    bands = np.digitize(confidence, CONFIDENCE_EDGES[1:-1])
    for band in np.unique(bands):
        members = predictions.at(bands == band)
        limits = f"{100 * CONFIDENCE_EDGES[band]:.0f} to {CONFIDENCE_EDGES[band + 1]:.0%}"
        band_mean = f"{confidence[bands == band].mean():.1%}"
        rows.append([limits, band_mean, *_cells(members, members.share(members.is_correct))])
    columns = ["Confidence", "Mean confidence", "Examples", "Accuracy", "95% interval"]
    caption = (
        "Examples are grouped by confidence, which is the probability of the predicted label. In "
        "a well calibrated model, each row's mean confidence lies within the interval of its "
        f"accuracy. The expected calibration error (ECE) is {ece:.3f}. It tends to be too high on "
        "small samples."
    )
    findings.tables.append(Table("Calibration", caption, columns, rows))


def add_coverage(
    findings: Findings, predictions: Predictions, interval: PredictionInterval
) -> None:
    """Add how often a regression's prediction interval holds the true value."""
    low, high = interval.around(predictions.predicted)
    coverage = predictions.share((low <= predictions.labels) & (predictions.labels <= high))
    findings.values["calibration"] = {"level": interval.level, **coverage.entries("coverage")}
    verdict = _place(interval.level, coverage, "too wide", "too narrow")
    findings.sentences.append(
        f"The model's {interval.level:.0%} prediction interval covers {coverage.value:.1%} of the "
        f"true values ({coverage.format_interval(ACCURACY)}), {verdict}."
    )
    if coverage.high is not None and coverage.high < 0.5:
        findings.warnings.append(
            "Most true values lie outside the prediction interval. The median true value is "
            f"{np.median(predictions.labels):.6g}, and the median prediction is "
            f"{np.median(predictions.predicted):.6g}. Check the labels' units."
        )


def _place(claim: float, share: Score, if_below: str, if_above: str) -> str:
    """Return the words for where a claimed share lies against the measured one's interval."""
    assert share.low is not None and share.high is not None
    if claim < share.low:
        return f"so here it is {if_below}"
    if claim > share.high:
        return f"so here it is {if_above}"
    return "and chance can explain the difference"


def _cells(members: Predictions, accuracy: Score) -> list[str]:
    return [f"{len(members.labels):,}", f"{accuracy.value:.1%}", accuracy.format_interval(ACCURACY)]
