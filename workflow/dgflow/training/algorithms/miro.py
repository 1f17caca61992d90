"""MIRO (Cha et al.) keeps each stage of the backbone close to the pretrained one.

With z a stage's output, z⁰ the pretrained stage's, and σ² a learnt variance for each channel:

    loss = risk + λ · Σ over stages of mean ((z − z⁰)² / σ² + log σ²) / 2

Minimising the penalty maximises a lower bound on the mutual information between z and z⁰.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from dgflow.training.batch import Batch, State
from dgflow.training.examples import Sources
from dgflow.training.learner import Learner
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, OneOf

NAME = "MIRO"
RELEASE = 1, "29e133b66823"
IGNORES = ("anchor", "group_by")
FINETUNE_ONLY = True
SEARCH = {"lambda": OneOf(0.1, (0.01, 0.1))}
LIMITS = {"lambda": {"at least": 0}}

INITIAL_VARIANCE = 0.1
MIN_VARIANCE = 1e-5
VARIANCE_LR_FACTOR = 10


def before_training(
    network: LiveNetwork, sources: Sources, hp: Hyperparameters, state: State
) -> None:
    """Make a learnable variance for each channel of each stage."""
    # One example is enough to find how many channels each stage has.
    x, _ = next(sources.examples(0))
    *stages, _ = network.pretrained.stages(x[:1])

    # A variance is softplus(parameter) + MIN_VARIANCE, and this is the inverse.
    initial_value = math.log(math.expm1(INITIAL_VARIANCE - MIN_VARIANCE))
    parameters = [stage.new_full(stage.shape[-1:], initial_value) for stage in stages]
    state["variances"] = Learner(
        parameters, lr=VARIANCE_LR_FACTOR * hp["lr"], weight_decay=hp["weight_decay"]
    )


def loss(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the risk plus each stage's distance from the pretrained stage."""
    *stages, features = network.stages(batch.x)
    *pretrained_stages, _ = network.pretrained.stages(batch.x)
    parameters = state["variances"].parameters()

    penalties = []
    for stage, pretrained, parameter in zip(stages, pretrained_stages, parameters, strict=True):
        variance = softplus(parameter) + MIN_VARIANCE
        penalty = ((stage - pretrained).square() / variance + variance.log()).mean() / 2
        penalties.append(penalty)

    risk = batch.mean(batch.losses(network.classify(features)))
    total_penalty = torch.stack(penalties).sum()
    network.log(risk=risk, penalty=total_penalty)
    return risk + hp["lambda"] * total_penalty
