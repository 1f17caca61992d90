"""The factor by which a network's temperature must grow on a new domain.

Some methods leave out domains to select a model, and so already have a temperature for a new
domain. Networks do not, and they cannot share one, since those that stop at different steps are
unequally confident. Each has a temperature from a random part of its source domains. What they do
share is the factor by which that temperature must grow on a new domain.

In forward splits the factor is 1, so that no test domain affects an earlier one's score.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from dgflow.evaluation import calibration
from dgflow.evaluation.temperature import to_scores
from dgflow.experiments.run import Run
from dgflow.experiments.selected import SelectedModel

FACTOR_SAMPLE_SIZE = 1000
"""About this many of a run's examples in one domain are used to fit the factor."""


def is_calibrated_on_latest_domain(run: Run) -> bool:
    """Return whether a run's "in-domain" temperature already is that of a new, later domain."""
    return run.rule == "latest_domain"


class NewDomainFactor:
    """Fits the factor to the test outputs of one method's selected models.

    Parameters
    ----------
    models : iterable of SelectedModel
    n_examples : int
        The number of examples in all test domains together.
    """

    def __init__(self, models: Iterable[SelectedModel], n_examples: int) -> None:
        curves = defaultdict(list)
        self._is_needed = True
        for model in models:
            if is_calibrated_on_latest_domain(model.run):
                self._is_needed = False
                continue
            configuration = model.configuration
            outputs = model.test_outputs()
            for domain in configuration.test:
                labels, probabilities, _ = outputs.at(
                    outputs.groups == model.run.domains.index(domain)
                )
                scores = to_scores(probabilities) * configuration.temperature
                stride = 1 + len(scores) // FACTOR_SAMPLE_SIZE
                scaled_scores = scores[::stride] / configuration.in_domain_temperature
                curve = calibration.loss_by_factor(scaled_scores, labels[::stride], n_examples)
                curves[domain].append(curve)
        self._curves = {domain: np.mean(runs, axis=0) for domain, runs in curves.items()}

    def fit(self, without: Collection[str] = ()) -> float:
        """Return the factor that best suits the test domains, each of which counts equally.

        The domains in `without` are not used. If that leaves none, the result is NaN.
        """
        if not self._is_needed:
            return 1.0
        curves = [curve for domain, curve in self._curves.items() if domain not in without]
        if not curves:
            return math.nan
        return calibration.best_factor(np.mean(curves, axis=0))
