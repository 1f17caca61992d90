"""Puts the outcome of each comparison into words, for the top of the report and the terminal."""

import math
from collections.abc import Iterator

from dgflow.core.names import join_names
from dgflow.evaluation.expectation import format_range
from dgflow.evaluation.metrics import METRICS
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.left_out import LeftOutPredictions
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.compare.tables import leaderboard_table
from dgflow.studies.shared.results import Answer, ReportData

# Accuracy hides a class that has under half of an even share of the examples, and whose recall is
# this far below the accuracy.
RARE_FRACTION = 0.5
HIDDEN_SHORTFALL = 0.25


def answers(results: ReportData[CompareResults]) -> Iterator[Answer]:
    """Yield the recommendation of each comparison."""
    for leaderboard in Leaderboard.of(results):
        sentence = recommendation(leaderboard)
        if results.partial:
            sentence = f"So far: {sentence}"
        if leaderboard.only_guesses:
            details = _describe_guessing(leaderboard)
        else:
            details = [_describe_expected_score(leaderboard), *_describe_uncertainty(leaderboard)]
        if rare_class_warning := _describe_hidden_class(leaderboard):
            sentence = f"{sentence} {rare_class_warning}"
            details.append("If every class matters equally, set `metric: balanced_accuracy`.")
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
    if leaderboard.only_guesses:
        return "No method is shown to beat guessing."

    metric = leaderboard.metric
    chosen = leaderboard.recommended
    name = leaderboard.name(chosen)
    if len(leaderboard.eligible) == 1:
        if not leaderboard.learners:
            return f"Use {name}, the only candidate."
        return f"Use {name}, the only candidate that is shown to beat guessing."

    best = leaderboard.better_than_guessing[0]
    margin = metric.format_difference(leaderboard.margin)
    n_candidates = len(leaderboard.eligible)
    n_seeds = len(leaderboard.seeds)
    simplicities = [leaderboard.simplicities[index] for index in leaderboard.eligible]
    is_simplest = leaderboard.simplicities[chosen] == min(simplicities)
    if metric.greater_is_better:
        better, worse, scores_best = "higher", "lower", "it scores highest"
    else:
        better, worse, scores_best = "lower", "higher", f"it has the lowest {metric.title}"

    if _are_all_alike(leaderboard):
        seeds = f"{n_seeds} seeds" if n_seeds > 1 else "one seed"
        why = (
            "none of them is simpler"
            if is_simplest
            else f"simpler ones score over {margin} {worse}"
        )
        finding = f"the {n_candidates} candidates that beat guessing cannot be told apart"
        return f"Use {name}: {finding} with {seeds}, and {why}."
    if chosen != best:
        lead = metric.format_difference(abs(leaderboard.means[best] - leaderboard.means[chosen]))
        return (
            f"Use {name}: {leaderboard.name(best)} scores {lead} {better}, but is more complex and "
            f"is not shown to be better by more than {margin}."
        )
    if is_simplest:
        return f"Use {name}: {scores_best}, and no simpler candidate is shown to beat guessing."
    return f"Use {name}: {scores_best}, and every simpler candidate is over {margin} behind."


def _describe_guessing(leaderboard: Leaderboard) -> list[str]:
    """Return sentences on why the best method counts as a guess, and on what is exported."""
    metric = leaderboard.metric
    best = leaderboard.learners[0]
    best_score = f"{metric.format_value(leaderboard.means[best])} {metric.title}"
    sentences = [f"The best, {leaderboard.name(best)}, has {best_score}."]
    candidate = leaderboard.candidates[best]
    if candidate.unit.has_collapsed(candidate.name):
        sentences.append("It gives nearly every example the same label.")
    else:
        sentences.append("Luck or random answers could score as much on these test examples.")
    if leaderboard.constant is not None:
        guess_score = metric.format_value(leaderboard.means[leaderboard.constant])
        sentences.append(
            f"Always giving the commonest class of the training examples scores {guess_score}, and "
            "that constant is the model that is exported."
        )
    return sentences


def _describe_hidden_class(leaderboard: Leaderboard) -> str:
    """Return a sentence on a rare class that accuracy hides, or "" if there is none."""
    if leaderboard.metric.name != "accuracy":
        return ""
    index = leaderboard.recommended
    confusions = LeftOutPredictions(leaderboard).confusions()
    counts = confusions.groupby("label").examples.sum()
    n_right = confusions.examples.where(confusions.label == confusions.predicted, 0)
    recalls = n_right.groupby(confusions.label).sum() / counts
    shares = counts / counts.sum()

    is_rare = shares < RARE_FRACTION / len(shares)
    is_hidden = is_rare & (recalls < leaderboard.means[index] - HIDDEN_SHORTFALL)
    if not is_hidden.any():
        return ""
    label = recalls[is_hidden].idxmin()
    candidate = leaderboard.candidates[index]
    balanced = METRICS["balanced_accuracy"]
    balanced_accuracy = candidate.score_table(balanced).loc[leaderboard.seeds].mean(axis=None)
    return (
        f"Accuracy hides the rare class '{leaderboard.display_name(label)}' ({shares[label]:.1%} "
        f"of the examples): {leaderboard.name(index)} finds {recalls[label]:.0%} of it, and has "
        f"{balanced.format_value(balanced_accuracy)} balanced accuracy beside its "
        f"{leaderboard.metric.format_value(leaderboard.means[index])} accuracy."
    )


def _describe_expected_score(leaderboard: Leaderboard) -> str:
    if math.isnan(leaderboard.expected_score):
        return "One seed on one test domain gives no estimate of what to expect."
    metric = leaderboard.metric
    score = f"{metric.format_value(leaderboard.expected_score)} {metric.title}"
    if len(leaderboard.domains) == 1:
        return f"Expect about {score} on {leaderboard.display_name(leaderboard.domains[0])}."
    by_domain = leaderboard.scores[leaderboard.recommended].mean(axis=0)
    return (
        f"Expect about {score} on average over domains like these; on the {len(by_domain)} test "
        f"domains it scored from {format_range(by_domain.tolist(), metric)}."
    )


def _describe_uncertainty(leaderboard: Leaderboard) -> list[str]:
    """Return sentences on the candidates that may be as good, and on how to find out."""
    chosen = leaderboard.recommended
    rivals = leaderboard.indistinguishable_from(chosen)
    useless = [index for index in leaderboard.learners if index not in leaderboard.eligible]
    sentences = []
    if useless:
        names = join_names([leaderboard.name(index) for index in useless])
        sentences.append(f"Not shown to beat guessing, and so not considered: {names}.")
    rivals = [rival for rival in rivals if rival not in useless]
    if not rivals:
        return sentences
    n_seeds = len(leaderboard.seeds)
    if n_seeds == 1:
        return [*sentences, "One seed gives no interval. Use five to get one."]

    # If all of them are alike, the recommendation has already said so.
    if not _are_all_alike(leaderboard):
        names = join_names([leaderboard.name(rival) for rival in rivals])
        sentences.append(f"It cannot be told apart from {names}.")
    n_needed = max(leaderboard.seeds_needed(chosen, rival) for rival in rivals)
    margin = leaderboard.metric.format_difference(leaderboard.margin)
    if math.isinf(n_needed):
        sentences.append(f"Detecting a difference of {margin} needs more test examples, not seeds.")
    elif n_needed > n_seeds:
        sentences.append(
            f"About {n_needed:,.0f} seeds are needed to detect a difference of {margin}."
        )
    return sentences


def _are_all_alike(leaderboard: Leaderboard) -> bool:
    """Return whether several candidates beat guessing, of which no two are shown to differ."""
    eligible = set(leaderboard.eligible)
    return len(eligible) > 1 and all(
        eligible - {index} <= set(leaderboard.indistinguishable_from(index)) for index in eligible
    )
