"""Puts the outcome of each comparison into words, for the top of the report and the terminal."""

import math
from collections.abc import Iterator

from dgflow.core.names import join_names
from dgflow.evaluation.comparison import seeds_needed
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.compare.tables import leaderboard_table
from dgflow.studies.shared.results import Answer, ReportData


def answers(results: ReportData[CompareResults]) -> Iterator[Answer]:
    """Yield the recommendation of each comparison."""
    for leaderboard in Leaderboard.of(results):
        sentence = recommendation(leaderboard)
        if results.partial:
            sentence = f"So far: {sentence}"
        details = [_describe_expected_score(leaderboard), *_describe_uncertainty(leaderboard)]
        yield Answer(
            dataset=leaderboard.dataset,
            title=leaderboard.title,
            sentence=sentence,
            details=" ".join(details),
            table=leaderboard_table([leaderboard]),
            score_unit="%" if leaderboard.metric.is_fraction else leaderboard.metric.title,
        )


def recommendation(leaderboard: Leaderboard) -> str:
    """Return a sentence that says which candidate to use, and why."""
    metric = leaderboard.metric
    chosen = leaderboard.recommended
    best = leaderboard.ranking[0]
    name = leaderboard.name(chosen)
    margin = metric.format_difference(leaderboard.margin)
    n_candidates = len(leaderboard.candidates)
    n_seeds = len(leaderboard.seeds)
    is_simplest = leaderboard.simplicities[chosen] == min(leaderboard.simplicities)
    if metric.greater_is_better:
        better, worse, scores_best = "higher", "lower", "it scores highest"
    else:
        better, worse, scores_best = "lower", "higher", f"it has the lowest {metric.title}"

    if n_candidates == 1:
        return f"Use {name}, the only candidate."
    if _are_all_alike(leaderboard):
        seeds = f"{n_seeds} seeds" if n_seeds > 1 else "one seed"
        why = "no other is simpler" if is_simplest else f"simpler ones score over {margin} {worse}"
        finding = f"The {n_candidates} candidates cannot be told apart with {seeds}"
        return f"{finding}; use {name}, as {why}."
    if chosen != best:
        lead = metric.format_difference(abs(leaderboard.means[best] - leaderboard.means[chosen]))
        return (
            f"Use {name}: {leaderboard.name(best)} scores {lead} {better}, but is more complex and "
            f"is not shown to be better by more than {margin}."
        )
    if is_simplest:
        return f"Use {name}: {scores_best}, and no other candidate is simpler."
    return f"Use {name}: {scores_best}, and every simpler candidate is over {margin} behind."


def _describe_expected_score(leaderboard: Leaderboard) -> str:
    if math.isnan(leaderboard.expected_score):
        return "One seed on one test domain gives no estimate of what to expect."
    metric = leaderboard.metric
    score = f"{metric.format_value(leaderboard.expected_score)} {metric.title}"
    if len(leaderboard.domains) == 1:
        return f"Expect about {score} on {leaderboard.display_name(leaderboard.domains[0])}."
    by_domain = leaderboard.scores[leaderboard.recommended].mean(axis=0)
    lowest = metric.format_value(by_domain.min(), with_unit=False)
    highest = metric.format_value(by_domain.max())
    return (
        f"Expect about {score} on a new domain like these; on the {len(by_domain)} test domains it "
        f"scored from {lowest} to {highest}."
    )


def _describe_uncertainty(leaderboard: Leaderboard) -> list[str]:
    """Return sentences on the candidates that may be as good, and on how to find out."""
    chosen = leaderboard.recommended
    rivals = leaderboard.indistinguishable_from(chosen)
    if not rivals:
        return []
    n_seeds = len(leaderboard.seeds)
    if n_seeds == 1:
        return ["One seed gives no interval: run five."]

    sentences = []
    # If all of them are alike, the recommendation has already said so.
    if not _are_all_alike(leaderboard):
        names = join_names([leaderboard.name(rival) for rival in rivals])
        sentences.append(f"It cannot be told from {names}.")
    deviation = max(leaderboard.difference(chosen, rival).deviation for rival in rivals)
    n_needed = seeds_needed(deviation, leaderboard.margin, leaderboard.alpha)
    if n_needed > n_seeds:
        margin = leaderboard.metric.format_difference(leaderboard.margin)
        sentences.append(f"About {n_needed:,.0f} seeds would find a difference of {margin}.")
    return sentences


def _are_all_alike(leaderboard: Leaderboard) -> bool:
    n_others = len(leaderboard.candidates) - 1
    return all(
        len(leaderboard.indistinguishable_from(index)) == n_others for index in leaderboard.ranking
    )
