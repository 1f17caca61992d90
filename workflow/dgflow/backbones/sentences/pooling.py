"""The ways in which the vectors of a text's tokens become one vector."""

import torch
from torch import Tensor

from dgflow.backbones.sentences.settings import PoolingMode


def pool(tokens: Tensor, is_pooled: Tensor, mode: PoolingMode) -> Tensor:
    """Return one vector for each text.

    Parameters
    ----------
    tokens : Tensor of shape (texts, length, width)
        The tokens' vectors. Any padding comes after a text.
    is_pooled : boolean Tensor of shape (texts, length)
        Whether each token takes part.
    mode : str
        The name that sentence-transformers has for the pooling.
    """
    weights = is_pooled.to(tokens.dtype)
    positions = torch.arange(1, tokens.shape[1] + 1, device=tokens.device)
    if mode in ("cls", "lasttoken"):
        # Of equal values, `argmax` finds the first.
        chosen = weights.argmax(dim=1) if mode == "cls" else (weights * positions).argmax(dim=1)
        return tokens.take_along_dim(chosen[:, None, None], dim=1).squeeze(1)
    if mode == "max":
        return tokens.masked_fill(~is_pooled[:, :, None], -torch.inf).amax(dim=1)

    if mode == "weightedmean":
        weights = weights * positions
    total = (tokens * weights[:, :, None]).sum(dim=1)
    total_weight = weights.sum(dim=1, keepdim=True).clamp(min=1)
    if mode == "mean_sqrt_len_tokens":
        return total / total_weight.sqrt()
    return total / total_weight
