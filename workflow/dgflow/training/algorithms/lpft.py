"""LP-FT (Kumar et al.) is an add-on that fits the head first, before anything is fine-tuned.

The head starts from a logistic or ridge regression on the pretrained features, which minimises:

    mean over domains of the risk + probe_decay / 2 · ‖head‖²
"""

import torch
from torch import Tensor

from dgflow.training.batch import State
from dgflow.training.examples import Sources
from dgflow.training.losses import loss_for
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "LPFT"
RELEASE = 1, "518472f47df6"
IGNORES = ("anchor", "group_by")
FINETUNE_ONLY = True
SEARCH = {"probe_decay": LogUniform(1e-3, 1e-4, 1e-2)}
LIMITS = {"probe_decay": {"above": 0}}

MAX_ITERATIONS = 500


def before_training(
    network: LiveNetwork, sources: Sources, hp: Hyperparameters, state: State
) -> None:
    """Fit the head to the frozen features of all the training examples, by L-BFGS."""
    features, labels = _pretrained_features(network, sources)
    head = [network.head_weight, network.head_bias]
    solver = torch.optim.LBFGS(head, max_iter=MAX_ITERATIONS, line_search_fn="strong_wolfe")

    def evaluate_objective() -> Tensor:
        losses = loss_for(labels).values(network.classify(features), labels)
        domain_risks = [domain_losses.mean() for domain_losses in losses.split(sources.sizes)]
        risk = torch.stack(domain_risks).mean()
        squared_norm = sum(parameter.square().sum() for parameter in head)
        objective = risk + hp["probe_decay"] / 2 * squared_norm
        solver.zero_grad()
        objective.backward()
        return objective.detach()

    solver.step(evaluate_objective)
    solver.zero_grad()


def _pretrained_features(network: LiveNetwork, sources: Sources) -> tuple[Tensor, Tensor]:
    """Return the features and the labels of the training examples, one domain after another."""
    pretrained = network.pretrained
    features = []
    labels = []
    for domain in range(sources.domains):
        for x, y in sources.examples(domain):
            features.append(pretrained.features(x))
            labels.append(y)
    return torch.cat(features), torch.cat(labels)
