"""How the recommended candidate scores on each test domain, and which of them are really weaker."""

from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

from dgflow.core.names import slug
from dgflow.evaluation.temperature import Floats
from dgflow.studies.compare.domain_differences import count_independent
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.profiling import DomainProfiles
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.jobs import ProfileDomains
from dgflow.studies.shared.results import ReportData


class DomainStanding:
    """The recommended candidate's test domains, which are referred to by their position.

    Attributes
    ----------
    leaderboard : Leaderboard
    domains : list of str
    scores : array of shape (domains,)
        The mean score over the seeds.
    profiles : DomainProfiles or None
        How the domains differ. A partial report may not have that yet.
    """

    def __init__(self, leaderboard: Leaderboard, results: ReportData[CompareResults]) -> None:
        self.leaderboard = leaderboard
        self.domains = leaderboard.domains
        self.scores = leaderboard.scores[leaderboard.recommended].mean(axis=0)
        paths = [path for path in _profile_paths(leaderboard) if path in results.profiles]
        self.profiles = DomainProfiles.read(paths[0]) if paths else None

    @cached_property
    def weakest_first(self) -> list[int]:
        """The domains in the order of their scores."""
        return np.argsort(self.leaderboard.metric.sign * self.scores, kind="stable").tolist()

    @cached_property
    def focus(self) -> int:
        """The domain to explain: the weakest that is clearly weaker, or else the weakest of all."""
        clearly_weaker = [index for index in self.weakest_first if self.is_clearly_weaker[index]]
        return (clearly_weaker or self.weakest_first)[0]

    @cached_property
    def is_clearly_weaker(self) -> NDArray[np.bool_]:
        """Whether each domain's score is below the others' mean by more than chance allows.

        This is a one-sided t-test over test examples and seeds, with Bonferroni's correction
        because any domain might have been the weakest.
        """
        n_domains = len(self.domains)
        if n_domains == 1:
            return np.array([False])
        leaderboard = self.leaderboard
        scores = leaderboard.metric.sign * leaderboard.scores[leaderboard.recommended]
        gaps = scores - _mean_of_others(scores)

        variances = self._sampling_variances()
        variances += _mean_of_others(variances) / (n_domains - 1)
        if len(gaps) > 1:
            variances += gaps.var(axis=0, ddof=1) / len(gaps)
        errors = np.maximum(np.sqrt(variances), leaderboard.resolution)
        n_blocks = leaderboard.units[0].jackknife.n_blocks
        degrees_of_freedom = np.clip(self._n_independent, 2, n_blocks) - 1
        p_values = stdtr(degrees_of_freedom, gaps.mean(axis=0) / errors)
        return p_values * n_domains <= leaderboard.alpha

    def score_of_others(self, index: int) -> float:
        """Return the mean score on the other test domains."""
        return float(_mean_of_others(self.scores)[index])

    def name(self, index: int) -> str:
        """Return a domain's display name."""
        return self.leaderboard.display_name(self.domains[index])

    @cached_property
    def _n_independent(self) -> Floats:
        examples = self.leaderboard.units[0].examples
        counts = count_independent(examples.domain, examples.units)
        return counts[[examples.domains.index(domain) for domain in self.domains]]

    def _sampling_variances(self) -> Floats:
        """Return how much each domain's score would vary with other test examples."""
        leaderboard = self.leaderboard
        candidate = leaderboard.candidates[leaderboard.recommended]
        jackknife = candidate.unit.jackknife
        changes = candidate.score_changes_by_domain(leaderboard.seeds, self.domains)
        errors = [jackknife.error(changes[name], allow_for_reuse=False) for name in self.domains]
        variances = np.square([standard_error for standard_error, _ in errors])
        # A few examples can agree by luck, so none counts as steadier than the average example.
        per_example = np.mean(variances * self._n_independent)
        return np.maximum(variances, per_example / self._n_independent)


def _mean_of_others(values: Floats) -> Floats:
    """Return the mean of all entries but each one, along the last axis."""
    return (values.sum(axis=-1, keepdims=True) - values) / (values.shape[-1] - 1)


def _profile_paths(leaderboard: Leaderboard) -> list[Path]:
    """Return where each backbone's profiles would be, with the most fitting first.

    That is the recommended candidate's backbone. An ensemble and the constant have none of their
    own, and take that of the best other candidate.
    """
    order = [leaderboard.recommended, *leaderboard.ranking]
    candidates = [leaderboard.candidates[index] for index in order]
    units = [candidate.unit for candidate in candidates if candidate.method.has_backbone]
    paths = []
    for unit in [*units, *leaderboard.units]:
        slugs = {wildcard: slug(name) for wildcard, name in vars(unit.names).items()}
        paths.append(Path(ProfileDomains.OUTPUTS[0].format(**slugs)))
    return paths
