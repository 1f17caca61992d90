"""One vector from a transformers model, as its family gives it."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from dgflow.backbones.description import Encoding
from dgflow.backbones.families import FAMILIES, Family, family_of
from dgflow.core.errors import DgflowError
from dgflow.core.progress import terminal


class Pooled(nn.Module):
    def __init__(self, model: Any, encoding: Encoding) -> None:
        super().__init__()
        self.model, config = model, model.config
        checked = family_of(config.model_type)
        names = " ".join(name for name, _ in model.named_parameters())
        plain = Family(leading_tokens=int("cls_token" in names or "class_embedding" in names))
        self.family = checked if checked and encoding.recipe > 1 else plain
        self.takes_mean = encoding.pooling == "mean"
        registers = config.num_register_tokens if self.family.has_registers else 0
        self.first_patch = self.family.leading_tokens + registers
        self.own_size = getattr(config, "image_size", None)
        self.resizes = self.own_size != encoding.image_size
        option = "interpolate_pos_encoding"
        takes_it = plain.leading_tokens or option in inspect.signature(model.forward).parameters
        self.options: dict[str, Any] = {option: True} if self.resizes and takes_it else {}
        if self.family.masks:
            config.mask_ratio = 0.0
        if not checked:
            taken = "class token" if plain.leading_tokens and not self.takes_mean else "mean"
            terminal.write(
                f"dgflow: warning: the family '{config.model_type}' has not been checked. Its "
                f"features are the {taken} of its last hidden state, which may not be its own. "
                f"Checked are {', '.join(FAMILIES)}."
            )
        elif checked.has_own_size and self.resizes and encoding.image_size == Encoding.image_size:
            terminal.write(
                f"dgflow: warning: this {config.model_type} gets images of {encoding.image_size} "
                f"pixels. For those that it was trained on, set `image_size: {self.own_size}`."
            )

    def forward(self, images: Tensor) -> Tensor:
        output = self._output(images)
        states = output.last_hidden_state
        if self.family.pools and not self.takes_mean and output.pooler_output is not None:
            return output.pooler_output
        if states.dim() == 4:
            return states.mean(dim=(2, 3))
        if self.first_patch and not self.takes_mean:
            return states[:, 0]
        return states[:, self.first_patch :].mean(dim=1)

    def _output(self, images: Tensor) -> Any:
        options = dict(self.options)
        if self.family.masks:
            # It would still shuffle the patches, with draws from the global generator.
            patches = (images.shape[-1] // self.model.config.patch_size) ** 2
            options["noise"] = torch.arange(patches, device=images.device).expand(len(images), -1)
        try:
            return self.model(pixel_values=images, **options)
        except (RuntimeError, ValueError) as error:
            is_about_size = any(word in str(error) for word in ("size", "shape"))
            if self.own_size and self.resizes and is_about_size:
                raise DgflowError(
                    f"the backbone cannot take images of {images.shape[-1]} pixels ({error}). "
                    f"Set its `image_size: {self.own_size}`."
                ) from error
            raise
