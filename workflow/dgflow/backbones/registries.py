"""Lookup of a model's name among those that torchvision and timm have built in."""

from typing import Any

from dgflow.backbones.description import Encoding, Origin
from dgflow.backbones.hub import MAX_ERROR_CHARACTERS
from dgflow.core.errors import DgflowError, suggest


def torchvision_weights(origin: Origin | Encoding) -> Any:
    """Return torchvision's entry for the named weights, or suggest a similar name."""
    from torchvision import models

    model_names = models.list_models(module=models)
    if origin.model not in model_names:
        suggestion = suggest(origin.model, model_names)
        raise DgflowError(f"torchvision has no model '{origin.model}'. {suggestion}")

    choices = models.get_model_weights(origin.model).__members__
    if origin.weights not in choices:
        suggestion = suggest(origin.weights, choices)
        raise DgflowError(f"'{origin.model}' has no weights '{origin.weights}'. {suggestion}")
    return choices[origin.weights]


def timm_config(name: str) -> Any:
    """Return timm's description of a pretrained model, or suggest a similar name."""
    import timm

    try:
        config = timm.models.get_pretrained_cfg(name.removeprefix("timm/"))
    except RuntimeError:
        config = None
    if config is None:
        suggestion = suggest(name, timm.list_pretrained())[:MAX_ERROR_CHARACTERS]
        raise DgflowError(f"timm has no model '{name}'. {suggestion}")
    return config
