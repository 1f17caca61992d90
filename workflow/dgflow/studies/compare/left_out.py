"""The recommended candidate's predictions on domains that its runs did not train on.

They show how well it is calibrated on a new domain, and which classes it confuses there.
In regression they give its errors, on which its prediction interval is calibrated.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from dgflow.evaluation import calibration
from dgflow.evaluation.confidence import Answers
from dgflow.evaluation.metrics import log_loss
from dgflow.evaluation.prediction_intervals import PredictionInterval
from dgflow.evaluation.temperature import Floats, to_probabilities, to_scores
from dgflow.experiments.selected import SelectedModel
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.new_domain_factor import NewDomainFactor, is_calibrated_on_latest_domain
from dgflow.studies.shared.results import Predictions

# A temperature can be fitted on any of these. The exported model's is fitted on the first.
LEFT_OUT_DOMAINS = "left-out domains"
RANDOM_FOLDS = "random folds"
NOTHING = "nothing"


class DomainOutputs(NamedTuple):
    """What one selected model gave on one test domain, with its scores before any temperature."""

    model: SelectedModel
    predictions: Predictions
    scores: Floats


class CalibrationQuality(NamedTuple):
    """The log loss, the expected calibration error, and the bins behind that error."""

    log_loss: float
    error: float
    bins: Floats


class LeftOutPredictions:
    """The test predictions of a leaderboard's recommended candidate."""

    def __init__(self, leaderboard: Leaderboard) -> None:
        self.leaderboard = leaderboard
        self.candidate = leaderboard.candidates[leaderboard.recommended]

    def outputs(self, seeds: Sequence[int] | None = None) -> Iterator[DomainOutputs]:
        """Yield each run's outputs on each of its test domains, by default for every seed."""
        for model, predictions in self._predictions(seeds or self.leaderboard.seeds):
            assert predictions.probabilities is not None
            scores = to_scores(predictions.probabilities) * model.configuration.temperature
            yield DomainOutputs(model, predictions, scores)

    @cached_property
    def factor(self) -> NewDomainFactor:
        """What fits the factor by which the candidate's temperature grows on a new domain."""
        n_examples = sum(self.candidate.unit.domain_sizes.values())
        return NewDomainFactor(self._models(self.leaderboard.seeds), n_examples)

    def temperature(self, outputs: DomainOutputs, fitted_on: str = LEFT_OUT_DOMAINS) -> float:
        """Return a temperature for these outputs that was fitted on no example of their domain."""
        configuration = outputs.model.configuration
        if fitted_on == NOTHING:
            return 1
        if fitted_on == RANDOM_FOLDS:
            is_known = outputs.model.run.has_in_domain_temperature
            is_known = is_known and not is_calibrated_on_latest_domain(outputs.model.run)
            return configuration.in_domain_temperature if is_known else math.nan
        if outputs.model.run.is_calibrated_on_left_out_domains:
            return configuration.temperature
        factor = self._factors_without_each_domain[outputs.predictions.held_out]
        return configuration.in_domain_temperature * factor

    def calibrations(self) -> dict[str, dict[str, CalibrationQuality]]:
        """Return the mean quality over the runs, by what was fitted on and then by test domain."""
        qualities: dict[str, dict[str, list[CalibrationQuality]]] = {
            fitted_on: defaultdict(list) for fitted_on in (LEFT_OUT_DOMAINS, RANDOM_FOLDS, NOTHING)
        }
        for outputs in self.outputs():
            for fitted_on, by_domain in qualities.items():
                temperature = self.temperature(outputs, fitted_on)
                if not math.isnan(temperature):
                    by_domain[outputs.predictions.held_out].append(_quality(outputs, temperature))
        return {
            fitted_on: {domain: mean_quality(runs) for domain, runs in by_domain.items()}
            for fitted_on, by_domain in qualities.items()
        }

    def confusions(self) -> pd.DataFrame:
        """Return each test domain's confusion matrix as a mean over the runs, one cell to a row.

        The columns are `held_out`, `label`, `predicted`, `examples`, and the `share` that those
        examples are of their label.
        """
        counts: Counter[tuple[str, str, str]] = Counter()
        n_runs: Counter[str] = Counter()
        for _, predictions in self._predictions(self.leaderboard.seeds):
            domain = predictions.held_out
            n_runs[domain] += 1
            # A network that has diverged predicts −1, which picks the empty name.
            names = [*predictions.classes, ""]
            pairs = [predictions.labels, predictions.predicted]
            distinct_pairs, pair_counts = np.unique(pairs, axis=1, return_counts=True)
            for (label, predicted), count in zip(distinct_pairs.T, pair_counts, strict=True):
                counts[domain, names[label], names[predicted]] += count

        rows = [
            (domain, label, predicted, count / n_runs[domain])
            for (domain, label, predicted), count in counts.items()
        ]
        frame = pd.DataFrame(rows, columns=["held_out", "label", "predicted", "examples"])
        totals = frame.groupby(["held_out", "label"]).examples.transform("sum")
        return frame.assign(share=frame.examples / totals)

    @cached_property
    def answers(self) -> dict[str, Answers]:
        """A classifier's answers with the first seed, on each test domain in the usual order."""
        runs_by_domain = defaultdict(list)
        for outputs in self.outputs(self.leaderboard.seeds[:1]):
            temperature = self.temperature(outputs)
            if math.isnan(temperature):
                # There is only one test domain, so the calibration cannot do without it.
                temperature = outputs.model.configuration.in_domain_temperature * self.factor.fit()
            probabilities = to_probabilities(outputs.scores, temperature)
            predictions = outputs.predictions
            answers = Answers.of(predictions.labels, predictions.predicted, probabilities)
            runs_by_domain[predictions.held_out].append(answers)
        return {
            domain: Answers.join(runs_by_domain[domain]) for domain in self.leaderboard.held_out
        }

    @cached_property
    def values(self) -> pd.DataFrame:
        """The first seed's `label` and `predicted` value for each test example of a regression.

        The columns `held_out` and `row` give the example's domain and its position there. The
        domains are in the leaderboard's order.
        """
        frames = defaultdict(list)
        for _, predictions in self._predictions(self.leaderboard.seeds[:1]):
            columns = {
                "held_out": predictions.held_out,
                "row": np.arange(len(predictions.labels)),
                "label": predictions.labels,
                "predicted": predictions.predicted,
            }
            frames[predictions.held_out].append(pd.DataFrame(columns))
        ordered = [frame for domain in self.leaderboard.held_out for frame in frames[domain]]
        return pd.concat(ordered, ignore_index=True)

    @cached_property
    def interval(self) -> PredictionInterval:
        """The prediction interval that the errors in `values` call for."""
        errors = {}
        for domain, values in self.values.groupby("held_out", sort=False):
            errors[domain] = (values.predicted - values.label).to_numpy()
        return PredictionInterval.calibrate(errors, forward=self.leaderboard.settings.is_forward)

    def _models(self, seeds: Sequence[int]) -> list[SelectedModel]:
        models = self.candidate.unit.models_of(self.candidate.method.id)
        return [model for model in models if model.run.seed in seeds]

    def _predictions(self, seeds: Sequence[int]) -> Iterator[tuple[SelectedModel, Predictions]]:
        for model in self._models(seeds):
            for predictions in self.candidate.unit.predictions_of(model):
                yield model, predictions

    @cached_property
    def _factors_without_each_domain(self) -> dict[str, float]:
        return {domain: self.factor.fit(without=[domain]) for domain in self.leaderboard.held_out}


def mean_quality(qualities: Sequence[CalibrationQuality]) -> CalibrationQuality:
    """Return the mean loss and error of several runs or domains, with their bins merged."""
    return CalibrationQuality(
        log_loss=float(np.mean([quality.log_loss for quality in qualities])),
        error=float(np.mean([quality.error for quality in qualities])),
        bins=calibration.merge_bins(np.vstack([quality.bins for quality in qualities])),
    )


def class_recalls(confusions: pd.DataFrame) -> pd.Series:
    """Return the recall by test domain and class, from the result of `confusions`."""
    correct_share = confusions.share.where(confusions.label == confusions.predicted, 0)
    return correct_share.groupby([confusions.held_out, confusions.label], sort=False).sum()


def _quality(outputs: DomainOutputs, temperature: float) -> CalibrationQuality:
    labels = outputs.predictions.labels
    probabilities = to_probabilities(outputs.scores, temperature)
    bins = calibration.reliability_bins(probabilities, labels)
    error = calibration.calibration_error(bins)
    return CalibrationQuality(log_loss(labels, probabilities), error, bins)
