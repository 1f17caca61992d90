"""The peer of the heads' benchmark: DomainBed's eight formulas, written the plain way."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

Pairs = Sequence[tuple[Tensor, Tensor]]
"""Each domain's inputs and labels."""


class PlainLosses:
    """One method for each algorithm, named as its module in dgflow is."""

    def __init__(self, body: nn.Module, head: nn.Linear, hp: Mapping[str, float]) -> None:
        self.body, self.head, self.hp = body, head, hp
        self.step = 0
        self.draws: Mapping[str, Any] = {}

    def erm(self, pairs: Pairs) -> Tensor:
        x, y = _pooled(pairs)
        return cross_entropy(self.head(self.body(x)), y)

    def sd(self, pairs: Pairs) -> Tensor:
        x, y = _pooled(pairs)
        logits = self.head(self.body(x))
        return cross_entropy(logits, y) + self.hp["lambda"] * (logits**2).mean()

    def coral(self, pairs: Pairs) -> Tensor:
        def distance(a: Tensor, b: Tensor) -> Tensor:
            return ((a.mean(0) - b.mean(0)) ** 2).mean() + ((a.T.cov() - b.T.cov()) ** 2).mean()

        return self._aligned(pairs, distance)

    def mmd(self, pairs: Pairs) -> Tensor:
        def kernel(a: Tensor, b: Tensor) -> Tensor:
            squared = ((a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T).clamp_min(1e-30)
            return (
                torch.stack([torch.exp(-(10.0**p) * squared) for p in range(-3, 4)]).sum(0).mean()
            )

        return self._aligned(pairs, lambda a, b: kernel(a, a) + kernel(b, b) - 2 * kernel(a, b))

    def mixup(self, pairs: Pairs) -> Tensor:
        losses = []
        for (x, y), partner, share in zip(
            pairs, self.draws["partner"], self.draws["share"], strict=True
        ):
            other_x, other_y = pairs[partner]
            logits = self.head(self.body(share * x + (1 - share) * other_x))
            losses.append(
                share * cross_entropy(logits, y) + (1 - share) * cross_entropy(logits, other_y)
            )
        return torch.stack(losses).mean()

    def rsc(self, pairs: Pairs) -> Tensor:
        x, y = _pooled(pairs)
        features, rows = self.body(x), torch.arange(len(y))
        logits = self.head(features)
        (slopes,) = torch.autograd.grad(logits[rows, y].sum(), features, retain_graph=True)
        kept = slopes < slopes.quantile(1 - self.hp["feature_drop"], dim=1, keepdim=True)
        lost = (logits.softmax(1) - self.head(features * kept).softmax(1))[rows, y].detach()
        kept |= (lost < lost.quantile(1 - self.hp["batch_drop"]))[:, None]
        return cross_entropy(self.head(features * kept), y)

    def vrex(self, pairs: Pairs) -> Tensor:
        risks = torch.stack([cross_entropy(logits, y) for logits, y in self._logits(pairs)])
        return risks.mean() + self._annealed() * ((risks - risks.mean()) ** 2).mean()

    def irm(self, pairs: Pairs) -> Tensor:
        losses = []
        for logits, y in self._logits(pairs):
            scale = torch.ones((), dtype=logits.dtype, requires_grad=True)
            halves = (cross_entropy(logits[start::2] * scale, y[start::2]) for start in (0, 1))
            even, odd = (torch.autograd.grad(half, scale, create_graph=True)[0] for half in halves)
            losses.append(cross_entropy(logits, y) + self._annealed() * even * odd)
        return torch.stack(losses).mean()

    def _annealed(self) -> float:
        return self.hp["lambda"] if self.step >= self.hp["anneal_steps"] else 1

    def _logits(self, pairs: Pairs) -> Pairs:
        logits = self.head(self.body(_pooled(pairs)[0])).chunk(len(pairs))
        return list(zip(logits, (y for _, y in pairs), strict=True))

    def _aligned(self, pairs: Pairs, distance: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        features = [self.body(x) for x, _ in pairs]
        risks = [cross_entropy(self.head(f), y) for f, (_, y) in zip(features, pairs, strict=True)]
        distances = [distance(a, b) for a, b in combinations(features, 2)]
        return torch.stack(risks).mean() + self.hp["gamma"] * torch.stack(distances).mean()


def _pooled(pairs: Pairs) -> tuple[Tensor, Tensor]:
    return torch.cat([x for x, _ in pairs]), torch.cat([y for _, y in pairs])
