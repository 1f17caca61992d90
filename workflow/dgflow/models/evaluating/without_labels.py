"""Says what can be said of a model on examples that have no labels."""

from dgflow.core.names import format_count
from dgflow.models.evaluating import promised_range
from dgflow.models.evaluating.findings import Findings
from dgflow.models.evaluating.sample import Sample
from dgflow.models.scorer import Scorer

NO_ESTIMATE = {
    "estimated_accuracy": None,
    "estimate_basis": None,
    "estimate_error": None,
    "estimate_is_trusted": False,
}


def judge_without_labels(sample: Sample, scorer: Scorer) -> Findings:
    """Estimate a classifier's accuracy, or say why there is no estimate."""
    saved = scorer.saved
    findings = Findings(NO_ESTIMATE | {"promised_range": promised_range.entries(saved.expectation)})
    n_examples = len(sample.scores)
    if not n_examples:
        return findings

    if not saved.classes:
        findings.sentences.append("The error of a regression cannot be estimated without labels.")
    elif saved.accuracy_estimator is None:
        findings.sentences += [
            "This model was saved without the statistics needed to estimate its accuracy without "
            "labels.",
            saved.how_to_remake,
        ]
    else:
        confidences = scorer.numeric_columns(sample.scores, with_all_classes=False)["probability"]
        estimate = saved.accuracy_estimator.estimate(confidences, sample.is_shifted)
        findings.values |= {
            "estimated_accuracy": estimate.accuracy,
            "estimate_basis": estimate.basis,
            "estimate_error": estimate.error,
            "estimate_is_trusted": estimate.is_trusted,
        }
        findings.sentences += estimate.sentences

    if saved.expectation:
        findings.sentences.append(str(saved.expectation))
        if sample.is_shifted and saved.expectation.is_useful:
            findings.sentences.append(
                "These examples differ from those domains, so that range may not apply."
            )
    findings.sentences.append(
        f"The model was run on {format_count(n_examples, 'example')}. To measure its performance, "
        "label a random sample of them, and evaluate it on that sample."
    )
    return findings
