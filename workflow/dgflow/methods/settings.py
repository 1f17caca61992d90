"""The settings of a comparison that its methods read. See docs/reference/configuration.md."""

from typing import Annotated, Literal

from pydantic import Discriminator, Tag

from dgflow.core.schema import Choices, Count, Exponent
from dgflow.networks.settings import DomainsPerBatch, NetworkExperiment, NetworkSettings, Trials

# The tags make pydantic report the errors of the form that was meant, and not of both.
FineTuning = Annotated[
    Annotated[bool, Tag("<one>")] | Annotated[Literal["both"], Tag("<both>")],
    Discriminator(lambda value: "<both>" if value == "both" else "<one>"),
]


class MethodSettings(NetworkSettings):
    """How the methods of a comparison are fitted."""

    normalise: Literal["auto", "none", "l2", "standard"] = "auto"
    log2_c: Choices[Exponent] = list(range(-10, 11))
    trials: Trials = 3
    halving: bool = True
    steps: Count = 1000
    domains_per_batch: DomainsPerBatch = 10
    finetune: FineTuning = False  # type: ignore[assignment]
    selection: Choices[Literal["training_domain"]] = ["training_domain"]  # type: ignore[assignment]


class MethodExperiment(MethodSettings, NetworkExperiment):
    """An experiment, as far as its methods need to know it."""
