"""Puts each comparison's outcome into words."""

import math
from collections.abc import Iterator

from dgflow.core.names import listed
from dgflow.evaluation.comparison import seeds_needed
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.compare.tables import leaderboard_of
from dgflow.studies.shared.results import Answer, ReportData


def answers_of(results: ReportData[CompareResults]) -> Iterator[Answer]:
    for standings in Leaderboard.of(results):
        sentence = "So far: " * results.partial + recommendation(standings)
        details = " ".join(filter(None, [_expectation(standings), _doubt(standings)]))
        board = leaderboard_of([standings])
        yield Answer(standings.dataset, standings.title, sentence, details, board)


def recommendation(standings: Leaderboard) -> str:
    chosen, best, count = standings.recommended, standings.ranking[0], len(standings.candidates)
    name, margin, seeds = standings.name(chosen), _points(standings.margin), len(standings.seeds)
    is_simplest = standings.tiers[chosen] == min(standings.tiers)
    if count == 1:
        return f"Use {name}, the only candidate."
    if _are_all_alike(standings):
        evidence = f"{seeds} seeds" if seeds > 1 else "one seed"
        why = "no other is simpler" if is_simplest else f"simpler ones score over {margin} lower"
        return f"The {count} candidates cannot be told apart with {evidence}; use {name}, as {why}."
    if chosen != best:
        lead = _points(standings.means[best] - standings.means[chosen])
        return (
            f"Use {name}: {standings.name(best)} scores {lead} higher, but is more complex and is "
            f"not shown to be better by more than {margin}."
        )
    if is_simplest:
        return f"Use {name}: it scores highest, and no other candidate is simpler."
    return f"Use {name}: it scores highest, and every simpler candidate is over {margin} behind."


def _expectation(standings: Leaderboard) -> str:
    if math.isnan(standings.expected):
        return "One seed on one test domain gives no estimate of what to expect."
    score = f"{100 * standings.expected:.1f}% {standings.metric_name}"
    if len(standings.domains) == 1:
        return f"Expect about {score} on {standings.shown(standings.domains[0])}."
    own = 100 * standings.scores[standings.recommended].mean(axis=0)
    return (
        f"Expect about {score} on a new domain like these; on the {len(own)} test domains it "
        f"scored from {own.min():.1f} to {own.max():.1f}%."
    )


def _doubt(standings: Leaderboard) -> str:
    chosen, seeds = standings.recommended, len(standings.seeds)
    if not (rivals := standings.not_told_from(chosen)):
        return ""
    if seeds == 1:
        return "One seed gives no interval: run five."
    names = listed([standings.name(index) for index in rivals])
    # If that goes for all of them, the recommendation has said so.
    said = [] if _are_all_alike(standings) else [f"It cannot be told from {names}."]
    deviation = max(standings.difference(chosen, index).deviation for index in rivals)
    needed, margin = seeds_needed(deviation, standings.margin, standings.alpha), standings.margin
    if needed > seeds:
        said.append(f"About {needed:,.0f} seeds would find a difference of {_points(margin)}.")
    return " ".join(said)


def _are_all_alike(standings: Leaderboard) -> bool:
    count = len(standings.candidates)
    return all(len(standings.not_told_from(index)) == count - 1 for index in range(count))


def _points(fraction: float) -> str:
    points = f"{100 * fraction:.2f}".rstrip("0").removesuffix(".")
    return f"{points} point{'s' * (points != '1')}"
