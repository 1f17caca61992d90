"""What an algorithm is told about the trial that it is training."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrialInfo:
    """The seed, number and split of a trial, which hooks read as `network.trial`.

    Attributes
    ----------
    seed
        The experiment's seed, as it appears in the config and in the tables.
    number
        The number of the trial in its search, from 0. In a stacked `loss` it is a scalar tensor.
    source_domains
        The names of the training domains, in the order in which `batch.domain` numbers them.
    validation_domains
        The names of any whole domains that the split sets aside for validation.
    test_domains
        The names of the test domains. There are none when a model is refitted for export.

    Examples
    --------
    >>> def before_training(network, sources, hp, state):
    ...     print(f"Trial {network.trial.number} trains on {network.trial.source_domains}")
    """

    seed: int = 0
    number: int = 0
    source_domains: tuple[str, ...] = ()
    validation_domains: tuple[str, ...] = ()
    test_domains: tuple[str, ...] = ()
