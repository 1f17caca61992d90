"""MIRO (Cha et al.): keeps each stage of the backbone informative of the pretrained one."""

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
PLACE = 25
RELEASE = 1, "314bc092be2e"
IGNORES = ("anchor", "group_by")
FINETUNE_ONLY = True
SEARCH = {"lambda": OneOf(0.1, (0.01, 0.1))}
LIMITS = {"lambda": {"at least": 0}}

FIRST_VARIANCE, LEAST_VARIANCE = 0.1, 1e-5
LR_FACTOR = 10


def before_training(
    network: LiveNetwork, sources: Sources, hp: Hyperparameters, state: State
) -> None:
    x, _ = next(sources.examples(0))
    *stages, _ = network.pretrained.stages(x[:1])
    start = math.log(math.expm1(FIRST_VARIANCE - LEAST_VARIANCE))
    by_channel = [stage.new_full(stage.shape[-1:], start) for stage in stages]
    state["variances"] = Learner(by_channel, LR_FACTOR * hp["lr"], hp["weight_decay"])


def loss(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    *stages, features = network.stages(batch.x)
    *targets, _ = network.pretrained.stages(batch.x)
    bounds = []
    for stage, target, raw in zip(stages, targets, state["variances"].parameters(), strict=True):
        variance = softplus(raw) + LEAST_VARIANCE
        bounds.append(((stage - target).square() / variance + variance.log()).mean() / 2)
    risk = batch.mean(batch.losses(network.classify(features)))
    return risk + hp["lambda"] * torch.stack(bounds).sum()
