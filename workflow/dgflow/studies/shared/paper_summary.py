"""Summarises in words what a run found about the papers, for the report and for the terminal."""

import math
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

from dgflow.core.names import join_names
from dgflow.report.typography import with_minus_signs
from dgflow.studies.shared import papers
from dgflow.studies.shared.papers import Narrative, Paper
from dgflow.studies.shared.pooled_verdicts import summary_sentences
from dgflow.studies.shared.results import AnyReportData
from dgflow.studies.shared.verdicts import DEMONSTRATION, describe_scope, judge_claims

MAX_UNITS_IN_SUMMARY = 3
"""A study with more units than this has their scores only in its own section of the report."""


@dataclass(frozen=True)
class UnitVerdict:
    """The verdict on one claim in one unit."""

    unit_title: str
    verdict: str
    evidence: str
    """Sentences on the effect, its threshold, its interval and the verdict for new domains."""


@dataclass(frozen=True)
class ClaimSummary:
    """One claim, and its verdict in each unit that tests it."""

    number: int
    statement: str
    verdicts: Sequence[UnitVerdict]

    @property
    def tally(self) -> dict[str, str]:
        """A label for each kind of verdict, such as "supported" or "supported in 4 of 11"."""
        counts = Counter(unit.verdict for unit in self.verdicts)
        total = len(self.verdicts)
        labels = {}
        for verdict in papers.VERDICT_TERMS:
            if count := counts[verdict]:
                labels[verdict] = verdict if total == 1 else f"{verdict} in {count} of {total}"
        return labels


@dataclass(frozen=True)
class StudySummary:
    """What one study ran and found."""

    narrative: Narrative
    notes: Sequence[str]
    """What a reader must know about its runs, such as that they are reduced."""
    claims: Sequence[ClaimSummary]
    overview: Sequence[str]
    """This holds its findings and notes, or one paragraph in their place if it has many units."""
    has_many_units: bool


@dataclass(frozen=True)
class PaperSummary:
    """Everything that the report and the terminal say about the papers in words.

    Attributes
    ----------
    studies : sequence of StudySummary
        The studies that reproduce a paper, in the report's order.
    conclusions : sequence of str
        The sentences that open the summary: any verdicts across datasets, and a count of the rest.
    terms, verdict_terms : dict
        The meaning of each general term, and of each kind of verdict that the run gives.
    scope : str
        A paragraph on what the confidence intervals cover.
    """

    studies: Sequence[StudySummary]
    conclusions: Sequence[str]
    terms: dict[str, str]
    verdict_terms: dict[str, str]
    scope: str
    setting: str = papers.SETTING

    @property
    def tested_papers(self) -> list[Paper]:
        """The papers that the studies test."""
        tested = [paper for study in self.studies for paper in study.narrative.papers]
        return list(dict.fromkeys(tested))

    @property
    def decided_claims(self) -> list[str]:
        """A sentence for each claim that all units support, or that all contradict."""
        sentences = []
        for study in self.studies:
            for claim in study.claims:
                verdicts = list(claim.tally)
                if verdicts in (["supported"], ["contradicted"]):
                    sentences.append(f"{verdicts[0].capitalize()} on these data: {claim.statement}")
        return sentences

    def study_titled(self, title: str) -> StudySummary | None:
        """Return the study whose section of the report has this title, if there is one."""
        return next((study for study in self.studies if study.narrative.title == title), None)


def summarise_papers(studies: Sequence[AnyReportData]) -> PaperSummary | None:
    """Summarise those of the studies that reproduce a paper, or return None if none does."""
    studies = [study for study in studies if study.units[0].report_code.narrative]
    if not studies:
        return None
    results = replace(studies[0], units=[unit for study in studies for unit in study.units])
    # The claims of all studies are judged together, because they share the significance level.
    claim_rows = list(judge_claims(results).itertuples())
    pooled_sentences = summary_sentences(results)
    verdicts = {row.verdict for row in claim_rows}
    if pooled_sentences:
        verdicts |= {"supported", "contradicted", "inconclusive"}
    verdict_terms = {name: text for name, text in papers.VERDICT_TERMS.items() if name in verdicts}
    section_titles = [item.section for item in results.options.items]
    summaries = [_summarise_study(study, claim_rows) for study in studies]
    summaries.sort(key=lambda summary: section_titles.index(summary.narrative.title))
    return PaperSummary(
        studies=summaries,
        conclusions=[*pooled_sentences, *_count_verdicts(claim_rows)],
        terms=_general_terms(results, summaries),
        verdict_terms=verdict_terms,
        scope=describe_scope(results),
    )


def _general_terms(results: AnyReportData, studies: Sequence[StudySummary]) -> dict[str, str]:
    terms = dict(papers.TERMS)
    for study in studies:
        terms.update(study.narrative.summary_terms)
    if any(unit.reductions for unit in results.units):
        terms |= papers.REDUCED_RUN_TERMS
    if any(unit.task_name == "regression" for unit in results.units):
        terms |= papers.REGRESSION_TERMS
    for unit in results.units:
        if unit.dataset in papers.DATASET_TERMS:
            terms[unit.display_name(unit.dataset)] = papers.DATASET_TERMS[unit.dataset]
    return terms


def _count_verdicts(claim_rows: Sequence[Any]) -> list[str]:
    """Return a sentence that says how many claims have each verdict, if any was tested."""
    if not claim_rows:
        return []
    counts = Counter(row.verdict for row in claim_rows)
    phrases = []
    for verdict in papers.VERDICT_TERMS:
        if count := counts[verdict]:
            outcome = "not judged (demonstration only)" if verdict == DEMONSTRATION else verdict
            phrases.append(f"{count} {'is' if count == 1 else 'are'} {outcome}")
    n_claims = len({row.claim for row in claim_rows})
    if n_claims == len(claim_rows):
        return [f"Of the {n_claims} claims that this run examines, {join_names(phrases)}."]
    return [
        f"The {n_claims} claims that are listed below are judged on each dataset and backbone "
        f"separately. Of those {len(claim_rows)} cases, {join_names(phrases)}."
    ]


def _summarise_study(results: AnyReportData, claim_rows: Sequence[Any]) -> StudySummary:
    narrative: Narrative = resolve_name(results.units[0].report_code.narrative)(results)
    # The top of a partial report already says that it is one.
    notes = replace(results, partial=False).notes()
    has_many_units = len(results.units) > MAX_UNITS_IN_SUMMARY
    overview = [_describe_many_units(results)] if has_many_units else [*narrative.findings, *notes]

    unit_names = {(unit.names.experiment, unit.dataset, unit.backbone) for unit in results.units}
    rows = [row for row in claim_rows if (row.experiment, row.dataset, row.backbone) in unit_names]
    claims = []
    for number, statement in sorted({(row.claim, row.statement) for row in rows}):
        verdicts = [
            UnitVerdict(results.title_of(row), row.verdict, _describe_evidence(row))
            for row in rows
            if row.claim == number
        ]
        claims.append(ClaimSummary(number, statement, verdicts))
    return StudySummary(narrative, notes, claims, overview, has_many_units)


def _describe_many_units(results: AnyReportData) -> str:
    datasets = list(dict.fromkeys(unit.display_name(unit.dataset) for unit in results.units))
    n_units = len(results.units)
    text = f"The study has {n_units} sets of results"
    if any(datasets):
        text += f", on {join_names(datasets, most=12)}"
    text += ". Its section of the report gives the scores of each."
    n_reduced = sum(bool(unit.reductions) for unit in results.units)
    if n_reduced == n_units:
        text += " All come from reduced runs."
    elif n_reduced:
        text += f" Reduced runs account for {n_reduced} of them."
    return text


def _describe_evidence(row: Any) -> str:
    """Put one row of the table of claims into words."""
    sentences = []
    if not math.isnan(row.effect):
        effect = with_minus_signs(f"{row.effect:+z.2f}")
        sentences.append(f"The effect is {effect} ({row.measure}).")
        threshold = with_minus_signs(f"{row.threshold:zg}")
        sentences.append(f"The claim is true if it is {row.holds} {threshold}.")
        # A demonstration has no interval and no verdict to explain.
        if row.verdict == DEMONSTRATION:
            return " ".join(sentences)
    if row.note:
        sentences.append(f"{row.note[0].upper()}{row.note[1:]}.")
    elif row.verdict != DEMONSTRATION:
        sentences.append(f"The effect's confidence interval is {with_minus_signs(row.interval)}.")
        sentences.append(
            "On new domains, of which these are taken to be a sample, the claim is "
            f"{row.new_domains_verdict}."
        )
    return " ".join(sentences)


def terminal_lines(summary: PaperSummary, width: int) -> list[str]:
    """Return the summary as wrapped text, with each paper introduced before its first study."""

    def paragraph(text: str, indent: int = 0, hanging: int = 0) -> str:
        return textwrap.fill(
            text,
            width,
            initial_indent=" " * indent,
            subsequent_indent=" " * (indent + hanging),
            break_on_hyphens=False,
        )

    lines = ["The papers' claims:"]
    lines += [paragraph(sentence) for sentence in [*summary.conclusions, papers.SHORT_SETTING]]
    introduced = []
    for study in summary.studies:
        for paper in study.narrative.papers:
            if paper not in introduced:
                introduced.append(paper)
                lines += ["", paragraph(f'{paper.name}: "{paper.title}"'), paragraph(paper.gist)]
        lines += ["", f"{study.narrative.title}:"]
        lines += [paragraph(text, indent=2) for text in study.overview]
        for claim in study.claims:
            verdicts = ", ".join(claim.tally.values())
            text = f"Claim {claim.number} ({verdicts}): {claim.statement}"
            lines.append(paragraph(text, indent=2, hanging=2))
    if summary.verdict_terms:
        lines.append("")
    for verdict, meaning in summary.verdict_terms.items():
        lines.append(paragraph(f"{verdict.capitalize()}: {meaning}", hanging=2))
    return lines
