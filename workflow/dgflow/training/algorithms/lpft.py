"""Head first, or LP-FT (Kumar et al.): fits the head on frozen features, then fine-tunes all."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgflow.training.batch import State
from dgflow.training.examples import Sources
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "LPFT"
PLACE = 26
RELEASE = 1, "fc639d7d2deb"
IGNORES = ("anchor", "group_by")
FINETUNE_ONLY = True
SEARCH = {"probe_decay": LogUniform(1e-3, 1e-4, 1e-2)}
LIMITS = {"probe_decay": {"above": 0}}

MOST_ITERATIONS = 500


def before_training(
    network: LiveNetwork, sources: Sources, hp: Hyperparameters, state: State
) -> None:
    frozen, head = network.pretrained, [network.head_weight, network.head_bias]
    blocks = (block for domain in range(sources.domains) for block in sources.examples(domain))
    features, labels = map(
        torch.cat, zip(*((frozen.features(x), y) for x, y in blocks), strict=True)
    )
    solver = torch.optim.LBFGS(head, max_iter=MOST_ITERATIONS, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        losses = cross_entropy(network.classify(features), labels, reduction="none")
        risk = torch.stack([own.mean() for own in losses.split(sources.sizes)]).mean()
        value = risk + hp["probe_decay"] / 2 * sum(part.square().sum() for part in head)
        solver.zero_grad()
        value.backward()
        return value.detach()

    solver.step(objective)
    solver.zero_grad()
