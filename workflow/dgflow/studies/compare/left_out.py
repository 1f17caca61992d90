"""What the recommended candidate's runs said of the domains that they did not train on."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from dgflow.evaluation import calibration
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.results import Winner
from dgflow.studies.shared.results import Predictions
from dgflow.theory.risk_variance import Floats

WAYS = ("left-out domains", "random folds", "nothing")
"""What a temperature can be fitted on. The model uses the first."""
ROWS_FOR_FACTOR = 1000


class Answered(NamedTuple):
    """One run on one test domain."""

    winner: Winner
    said: Predictions
    scores: Floats


class Calibrated(NamedTuple):
    log_loss: float
    error: float
    bins: Floats


class LeftOut:
    """Networks that stop at other steps are unequally sure, so they cannot share a temperature.

    Each has its own from a random part of its sources. What they share is the factor by which
    that must grow on a new domain.
    """

    def __init__(self, standings: Leaderboard) -> None:
        self.standings, self.candidate = standings, standings.candidates[standings.recommended]

    def answers(self, seeds: Sequence[int] = ()) -> Iterator[Answered]:
        """By default, of every seed."""
        for winner, said in self._predictions(seeds or self.standings.seeds):
            assert said.probabilities is not None
            scores = calibration.scores_behind(said.probabilities)
            yield Answered(winner, said, scores * winner.finalist.temperature)

    def factor(self, without: str | None = None) -> float:
        """With each domain counting equally; NaN if none is left."""
        curves = [curve for domain, curve in self._curves.items() if domain != without]
        return calibration.best_factor(np.mean(curves, axis=0)) if curves else math.nan

    def temperature(self, answered: Answered, way: str = WAYS[0]) -> float:
        """Fitted on no example of the domain that was answered."""
        winner, finalist = answered.winner, answered.winner.finalist
        if way != WAYS[0]:
            return finalist.random_temperature if way == WAYS[1] else 1
        if winner.is_linear and winner.rule != "instance_wise":
            return finalist.temperature  # Choosing C has left out domains already.
        return finalist.random_temperature * self._factors[answered.said.held_out]

    def calibrations(self) -> dict[str, dict[str, Calibrated]]:
        """By way and test domain, as means over the runs."""
        found: dict[str, dict[str, list[Calibrated]]] = {way: defaultdict(list) for way in WAYS}
        for each in self.answers():
            for way in (way for way in WAYS if not math.isnan(self.temperature(each, way))):
                probabilities = softmax(each.scores / self.temperature(each, way), axis=1)
                bins = calibration.reliability(probabilities, each.said.labels)
                loss = calibration.log_loss(probabilities, each.said.labels)
                own = Calibrated(loss, calibration.calibration_error(bins), bins)
                found[way][each.said.held_out].append(own)
        return {way: {d: mean_of(runs) for d, runs in own.items()} for way, own in found.items()}

    def confusions(self) -> pd.DataFrame:
        """How many examples of a `label` were `predicted` as a class, as a mean over the runs."""
        counts, runs = Counter[tuple[str, str, str]](), Counter[str]()
        for _, said in self._predictions(self.standings.seeds):
            runs[said.held_out] += 1
            names = [*said.classes, ""]  # A diverged network's class is −1.
            pairs, sizes = np.unique([said.labels, said.predicted], axis=1, return_counts=True)
            for (label, predicted), size in zip(pairs.T, sizes, strict=True):
                counts[said.held_out, names[label], names[predicted]] += size
        rows = [(*key, count / runs[key[0]]) for key, count in counts.items()]
        frame = pd.DataFrame(rows, columns=["held_out", "label", "predicted", "examples"])
        totals = frame.groupby(["held_out", "label"]).examples.transform("sum")
        return frame.assign(share=frame.examples / totals)

    def _predictions(self, seeds: Sequence[int]) -> Iterator[tuple[Winner, Predictions]]:
        unit = self.candidate.unit
        for winner in unit.winners:
            if winner.method == self.candidate.method and winner.run.settings.seed in seeds:
                yield from ((winner, said) for said in unit.predictions_of(winner))

    @cached_property
    def _factors(self) -> dict[str, float]:
        return {domain: self.factor(without=domain) for domain in self._curves}

    @cached_property
    def _curves(self) -> dict[str, Floats]:
        curves, examples = defaultdict(list), sum(self.candidate.unit.domain_sizes.values())
        for winner, said, scores in self.answers():
            some = slice(None, None, 1 + len(scores) // ROWS_FOR_FACTOR)
            scaled = scores[some] / winner.finalist.random_temperature
            curve = calibration.loss_by_factor(scaled, said.labels[some], examples)
            curves[said.held_out].append(curve)
        return {domain: np.mean(own, axis=0) for domain, own in curves.items()}


def mean_of(each: list[Calibrated]) -> Calibrated:
    losses, errors, bins = zip(*each, strict=True)
    return Calibrated(np.mean(losses), np.mean(errors), calibration.binned(np.vstack(bins)))


def recalls_in(confusions: pd.DataFrame) -> pd.Series:
    """By test domain and class."""
    hits = confusions.share.where(confusions.label == confusions.predicted, 0)
    return hits.groupby([confusions.held_out, confusions.label], sort=False).sum()
