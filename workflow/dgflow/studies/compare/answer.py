"""Put the outcome of each comparison into words, for the top of the report and the terminal."""

import math
from collections.abc import Iterator

from dgflow.core.names import join_names
from dgflow.evaluation.expectation import format_range
from dgflow.evaluation.metrics import METRICS
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.left_out import LeftOutPredictions
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.compare.tables import leaderboard_table
from dgflow.studies.shared.recommendation import Answer
from dgflow.studies.shared.results import ReportData

# Accuracy hides a class that has under half of an even share of the examples, and whose recall is
# this far below the accuracy.
RARE_FRACTION = 0.5
HIDDEN_SHORTFALL = 0.25
NOTICEABLE_LUCK = 0.1
"""A gap of this many points between a score and the expected score is explained."""

ABLATIONS_NOTE = (
    "The ablations have their own table and figure in the report, and do not affect this choice."
)
GUESSING = {"classification": "guessing", "regression": "the constant"}
"""What a method must beat in each task, as a sentence names it."""


def answers(results: ReportData[CompareResults]) -> Iterator[Answer]:
    """Yield the recommendation of each comparison."""
    for leaderboard in Leaderboard.of(results):
        sentence = recommendation(leaderboard)
        if results.partial:
            sentence = f"So far: {sentence}"
        if leaderboard.only_guesses:
            is_regression = leaderboard.metric.task == "regression"
            describe = _describe_constant_value if is_regression else _describe_guessing
            details = describe(leaderboard)
        else:
            details = [
                _describe_expected_score(leaderboard),
                *_describe_rivals(leaderboard),
                *_describe_excluded(leaderboard),
            ]
        if any(unit.ablations for unit in leaderboard.units):
            details.append(ABLATIONS_NOTE)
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
    """Return sentences that say which candidate to use, and why."""
    guessing = GUESSING[leaderboard.metric.task]
    if leaderboard.only_guesses:
        return f"No method is shown to beat {guessing}."

    chosen = leaderboard.recommended
    if len(leaderboard.learners) <= 1:
        reason = "No other method was compared."
    elif len(leaderboard.eligible) == 1:
        reason = f"It is the only candidate that is clearly better than {guessing}."
    elif chosen == leaderboard.better_than_guessing[0]:
        reason = _explain_best_choice(leaderboard)
    else:
        reason = _explain_simpler_choice(leaderboard)
    return f"Use {leaderboard.name(chosen)}. {reason}"


def _explain_best_choice(leaderboard: Leaderboard) -> str:
    """Return the reason for recommending the candidate with the best score."""
    metric = leaderboard.metric
    n_candidates = len(leaderboard.eligible)
    reason = f"Its {metric.title} is the best of the {n_candidates} candidates"
    if n_candidates < len(leaderboard.learners):
        reason += f" that beat {GUESSING[metric.task]}"

    simplicities = leaderboard.simplicities
    lowest_simplicity = min(simplicities[index] for index in leaderboard.eligible)
    has_simpler_rival = lowest_simplicity < simplicities[leaderboard.recommended]
    if leaderboard.prefers_simpler and has_simpler_rival and leaderboard.margin > 0:
        margin = metric.format_difference(leaderboard.margin)
        reason += f", and every simpler one is more than {margin} behind"
    return f"{reason}."


def _explain_simpler_choice(leaderboard: Leaderboard) -> str:
    """Return the reason for recommending a simpler candidate than the one with the best score."""
    metric = leaderboard.metric
    best = leaderboard.better_than_guessing[0]
    simpler = f"It is simpler than {leaderboard.name(best)}"
    gap = abs(leaderboard.means[best] - leaderboard.means[leaderboard.recommended])
    lead = metric.format_difference(gap)
    if lead == metric.format_difference(0):
        return f"{simpler}, which scores about the same."
    if gap > leaderboard.margin:
        return f"{simpler}, whose lead of {lead} is too uncertain to rely on."
    return f"{simpler}, which is only {lead} ahead."


def _describe_guessing(leaderboard: Leaderboard) -> list[str]:
    """Return sentences on why the best method counts as a guess, and on what is exported."""
    metric = leaderboard.metric
    best = leaderboard.learners[0]
    best_score = f"{metric.format_value(leaderboard.means[best])} {metric.title}"
    sentences = [f"The best candidate is {leaderboard.name(best)}, with {best_score}."]
    candidate = leaderboard.candidates[best]
    if candidate.unit.has_collapsed(candidate.name):
        sentences.append("It gives nearly every example the same label.")
    else:
        sentences.append("Guessing could score as well on these test examples.")
    if leaderboard.constant is not None:
        guess_score = metric.format_value(leaderboard.means[leaderboard.constant])
        sentences.append(
            "The saved model therefore always predicts the most common class in the training "
            f"data, which scores {guess_score}."
        )
    return sentences


def _describe_constant_value(leaderboard: Leaderboard) -> list[str]:
    """Return sentences on how the best method compares with the constant in regression."""
    metric = leaderboard.metric
    best = leaderboard.learners[0]
    best_score = f"{metric.format_value(leaderboard.means[best])} {metric.title}"
    sentences = [f"The best method is {leaderboard.name(best)}, with {best_score}."]
    if leaderboard.constant is not None:
        constant_score = metric.format_value(leaderboard.means[leaderboard.constant])
        sentences.append(f"Predicting one value for every example scores {constant_score}.")
        if leaderboard.ranking[0] == best:
            sentences.append("That difference could be chance.")
        sentences.append("The saved model is therefore that constant.")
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
        f"of the examples): {leaderboard.name(index)} finds only {recalls[label]:.0%} of its "
        f"examples. Balanced accuracy is {balanced.format_value(balanced_accuracy)}."
    )


def _describe_expected_score(leaderboard: Leaderboard) -> str:
    """Return sentences on the score to expect from the recommended candidate."""
    if math.isnan(leaderboard.expected_score):
        return "One seed on one test domain is too little to say what score to expect."
    metric = leaderboard.metric
    score = f"{metric.format_value(leaderboard.expected_score)} {metric.title}"
    if len(leaderboard.domains) == 1:
        domain = leaderboard.display_name(leaderboard.domains[0])
        return f"Expect about {score} on the test domain '{domain}'."
    by_domain = leaderboard.scores[leaderboard.recommended].mean(axis=0)
    sentences = [
        f"Expect about {score} on average on new domains like these.",
        f"On the {len(by_domain)} test domains it ranged from "
        f"{format_range(by_domain.tolist(), metric)}.",
    ]
    own_score = leaderboard.means[leaderboard.recommended]
    if abs(own_score - leaderboard.expected_score) > metric.from_points(NOTICEABLE_LUCK):
        sentences.append(
            f"Its mean test score, {metric.format_value(own_score)}, is optimistic, because it was "
            "chosen by that score."
        )
    if leaderboard.settings.is_forward:
        latest = leaderboard.display_name(leaderboard.domains[-1])
        sentences[0] = f"Expect about {score} on the next domain, if it drifts as these did."
        sentences.append(
            f"On the latest test domain, {latest}, it was {metric.format_value(by_domain[-1])}."
        )
    return " ".join(sentences)


def _describe_rivals(leaderboard: Leaderboard) -> list[str]:
    """Return sentences on the candidates that may be as good, and on how to find out."""
    chosen = leaderboard.recommended
    close_candidates = leaderboard.indistinguishable_from(chosen)
    rivals = [index for index in close_candidates if index in leaderboard.eligible]
    if not rivals:
        return []
    n_seeds = len(leaderboard.seeds)
    if n_seeds == 1:
        return ["With only one seed, the differences between candidates could be chance."]

    names = join_names([leaderboard.name(rival) for rival in rivals])
    sentences = [f"Its difference from {names} is not statistically significant."]
    # With a margin of 0 there is no difference to detect, and this number is NaN.
    n_needed = max(leaderboard.seeds_needed(chosen, rival) for rival in rivals)
    goal = f"to detect a difference of {leaderboard.metric.format_difference(leaderboard.margin)}"
    if math.isinf(n_needed):
        sentences.append(f"More test examples would be needed {goal}.")
    elif n_needed > n_seeds:
        sentences.append(f"About {n_needed:,.0f} seeds would be needed {goal}.")
    return sentences


def _describe_excluded(leaderboard: Leaderboard) -> list[str]:
    """Return a sentence on the candidates that could not be recommended, if there are any."""
    excluded = [index for index in leaderboard.learners if index not in leaderboard.eligible]
    if not excluded:
        return []
    names = join_names([leaderboard.name(index) for index in excluded])
    return [f"Ruled out for not clearly beating {GUESSING[leaderboard.metric.task]}: {names}."]
