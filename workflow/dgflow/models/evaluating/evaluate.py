"""Evaluates a model on an input, from reading that to writing the page."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from dgflow.data.readers.prediction.in_memory import is_path
from dgflow.data.readers.prediction.label_matching import LabelMatcher
from dgflow.data.readers.prediction.labelled import LabelledReader
from dgflow.models.evaluating.findings import Findings
from dgflow.models.evaluating.page import choose_path, format_summary, write_page
from dgflow.models.evaluating.sample import take_sample
from dgflow.models.evaluating.with_labels import judge_with_labels
from dgflow.models.evaluating.without_labels import judge_without_labels
from dgflow.models.scorer import Scorer
from dgflow.models.training_labels import TrainingLabels


class Evaluation(NamedTuple):
    """The result as a dict that JSON can hold, and its summary as text."""

    result: dict[str, Any]
    summary: str


def evaluate(
    scorer: Scorer,
    inputs: Any,
    y: Any,
    columns: Mapping[str, str | None],
    page: bool | str | os.PathLike[str] | None,
) -> Evaluation:
    """Evaluate a model, and write the page. `Model.evaluate` describes the parameters.

    `columns` has the name that the user gave to the column of each role, or None.
    """
    page_path = choose_path(page)
    named_columns = {role: name for role, name in columns.items() if name is not None}
    findings = _judge(scorer, inputs, y, named_columns)

    if page_path:
        source = str(inputs) if is_path(inputs, scorer.input_schema) else "examples from Python"
        try:
            write_page(page_path, findings, scorer.saved, source)
        except OSError as error:
            findings.warnings.append(f"The page {page_path} was not written: {error.strerror}.")
            page_path = None
    result = findings.values | {
        "summary": findings.sentences,
        "notes": findings.notes,
        "warnings": findings.warnings,
        "page": str(page_path) if page_path else None,
    }
    return Evaluation(result, format_summary(findings, page_path))


def _judge(scorer: Scorer, inputs: Any, y: Any, columns: Mapping[str, str]) -> Findings:
    saved = scorer.saved
    training = saved.training_labels or TrainingLabels()
    matcher = LabelMatcher(saved.classes, saved.table, training.rename, training.ignore_classes)
    warnings: list[str] = []
    reader = LabelledReader(scorer.input_schema, matcher, columns, training.period, warnings.append)
    labelled = reader.read(inputs, y)
    sample = take_sample(scorer, labelled, matcher)

    has_labels = sample.labels is not None
    findings = (judge_with_labels if has_labels else judge_without_labels)(sample, scorer)
    if not len(sample.scores):
        findings.sentences.append(
            "There is no score, because the model was trained on all of these examples, or on "
            "others from the same groups. Evaluate it on new examples."
        )
    if not has_labels:
        findings.sentences[0] = f"No labels were found. {findings.sentences[0]}"
        findings.notes.insert(0, f"The input has no labels, because {labelled.why_unlabelled}")

    counts = {"examples": len(sample.scores), **sample.counts}
    findings.values = {"has_labels": has_labels, **counts, **findings.values}
    findings.values["is_shifted"] = sample.is_shifted
    findings.notes = sample.notes + findings.notes
    findings.warnings = sample.shift_warnings + warnings + sample.warnings + findings.warnings
    return findings
