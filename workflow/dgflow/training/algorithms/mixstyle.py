"""MixStyle (Zhou et al.) gives each image a blend of its own style and another image's.

An image's *style* at a stage is the mean μ and the standard deviation σ of each channel of the
stage's output z, over all its pixels or tokens. With (μ′, σ′) the style of a partner in the batch,
and a share s drawn from Beta(α, α) for each image:

    z ← (z − μ) / σ · (s · σ + (1 − s) · σ′) + (s · μ + (1 − s) · μ′)

No gradient flows through the styles. At each step, each of the first `stages` stages is mixed with
the given `probability`. The loss is the risk of the network with those changes.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dgflow.core.errors import DgflowError
from dgflow.training.batch import Batch, State
from dgflow.training.examples import Sources
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, OneOf, Whole, fixed

NAME = "MixStyle"
RELEASE = 1, "4498d1d8771b"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
FINETUNE_ONLY = True
SEARCH = {
    "alpha": fixed(0.1),
    "probability": fixed(0.5),
    "stages": Whole(OneOf(3, (2, 3))),
    "cross_domain": Whole(OneOf(0, (0, 1))),
}
LIMITS = {
    "alpha": {"above": 0},
    "probability": {"at least": 0, "at most": 1},
    "stages": {"at least": 1, "at most": 3},
    "cross_domain": {"at least": 0, "at most": 1},
}

# This is added to each variance, because a channel may be constant.
EPSILON = 1e-6


def before_training(
    network: LiveNetwork, sources: Sources, hp: Hyperparameters, state: State
) -> None:
    """Find the stages to mix. The last is left out, because its style carries the label."""
    x, _ = next(sources.examples(0))
    *outputs, _last_stage, _features = network.pretrained.stages(x[:1])
    # The first output is the stem's. It is mixed only in a backbone with a single stage.
    first = 1 if len(outputs) > 1 else 0
    candidates = range(first, len(outputs))[: hp["stages"]]
    state["stages"] = [stage for stage in candidates if _count_positions(outputs[stage]) > 1]
    if not state["stages"]:
        raise DgflowError(
            "MixStyle needs a stage whose output has several pixels or tokens, and this backbone "
            "has none. Raise its `image_size`, or use another backbone."
        )


def draw(rng: np.random.Generator, domains: int, hp: Hyperparameters) -> dict[str, NDArray[Any]]:
    """Draw for each stage whether it is mixed, and each image's share and partner."""
    rows = domains * hp["batch_size"]
    return {
        "is_mixed": rng.random(hp["stages"]) < hp["probability"],
        "share": rng.beta(hp["alpha"], hp["alpha"], (hp["stages"], rows)),
        "partner": np.array([_draw_partners(rng, domains, hp) for _ in range(hp["stages"])]),
    }


def loss(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the risk with the styles mixed."""
    is_mixed = batch.draws["is_mixed"].tolist()
    changes = {}
    for index, stage in enumerate(state["stages"]):
        if is_mixed[index]:
            share = batch.draws["share"][index]
            partner = batch.draws["partner"][index]
            changes[stage] = partial(mix_styles, share=share, partner=partner)
    network.log(mixed_stages=len(changes))
    return batch.risk(network.with_stages(changes))


def mix_styles(output: Tensor, share: Tensor, partner: Tensor) -> Tensor:
    """Return a stage's output, with each image's style blended with its partner's."""
    # This has shape (images, positions, channels), for a feature map and for tokens alike.
    z = output.flatten(1, -2)
    variance, mean = torch.var_mean(z.detach(), dim=1, keepdim=True)
    deviation = (variance + EPSILON).sqrt()

    share = share.view(-1, 1, 1)
    mixed_mean = share * mean + (1 - share) * mean[partner]
    mixed_deviation = share * deviation + (1 - share) * deviation[partner]
    return ((z - mean) / deviation * mixed_deviation + mixed_mean).reshape_as(output)


def _draw_partners(rng: np.random.Generator, domains: int, hp: Hyperparameters) -> NDArray[Any]:
    """Return the row of each image's partner, which with `cross_domain` is in another domain."""
    rows = np.arange(domains * hp["batch_size"])
    if not hp["cross_domain"]:
        return rng.permutation(rows)
    # The domains are put in a random cycle, and each takes its partners from the next.
    shuffled_rows_by_domain = rng.permuted(rows.reshape(domains, -1), axis=1)
    cycle = rng.permutation(domains)
    partners = np.empty_like(shuffled_rows_by_domain)
    partners[cycle] = shuffled_rows_by_domain[np.roll(cycle, -1)]
    return partners.ravel()


def _count_positions(output: Tensor) -> int:
    """Return the number of pixels or tokens that a stage's output has for each image."""
    return output.shape[1:-1].numel()
