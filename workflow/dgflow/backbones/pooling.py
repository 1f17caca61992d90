"""Reduction of a transformers model's output to one feature vector for each image."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from dgflow.backbones.description import Encoding
from dgflow.backbones.families import Family, family_of
from dgflow.core.errors import DgflowError


class Pooled(nn.Module):
    """A wrapper that makes a transformers vision model return feature vectors.

    Parameters
    ----------
    model : transformers.PreTrainedModel
        The model, without a head.
    encoding : Encoding
        The backbone's settings. Its `pooling` and `recipe` decide which output is taken.
    """

    def __init__(self, model: Any, encoding: Encoding) -> None:
        super().__init__()
        self.model = model
        self.uses_mean = encoding.pooling == "mean"
        self.native_size = getattr(model.config, "image_size", None)
        self.is_other_size = self.native_size != encoding.image_size

        has_class_token = _has_class_token(model)
        checked_family = family_of(model.config.model_type)
        if checked_family and encoding.recipe > 1:
            self.family = checked_family
        else:
            # The model is treated as a plain ViT if it has a class token, and as a ResNet if not.
            self.family = Family(leading_tokens=1 if has_class_token else 0)

        self.first_patch = self.family.leading_tokens
        if self.family.has_registers:
            self.first_patch += model.config.num_register_tokens
        if self.family.masks_patches:
            model.config.mask_ratio = 0.0

        # Some ViTs accept this option only through their **kwargs.
        declares_option = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.interpolates_positions = self.is_other_size and (has_class_token or declares_option)

    def forward(self, images: Tensor) -> Tensor:
        """Return the features of normalised images, with the shape (n_images, n_features)."""
        output = self._run_model(images)
        if self.family.uses_pooler and not self.uses_mean and output.pooler_output is not None:
            return output.pooler_output

        hidden_states = output.last_hidden_state
        if hidden_states.dim() == 4:
            # A convolutional network gives (n_images, n_features, height, width).
            return hidden_states.mean(dim=(2, 3))
        # A transformer gives (n_images, n_tokens, n_features).
        if self.first_patch > 0 and not self.uses_mean:
            return hidden_states[:, 0]
        return hidden_states[:, self.first_patch :].mean(dim=1)

    def _run_model(self, images: Tensor) -> Any:
        """Return the model's whole output, or explain that it cannot take images of this size."""
        image_size = images.shape[-1]
        options: dict[str, Any] = {}
        if self.interpolates_positions:
            options["interpolate_pos_encoding"] = True
        if self.family.masks_patches:
            # Even with nothing masked, the model would shuffle the patches by sorting noise from
            # the global random generator. Increasing noise keeps their order and draws nothing.
            n_patches = (image_size // self.model.config.patch_size) ** 2
            noise = torch.arange(n_patches, device=images.device)
            options["noise"] = noise.expand(len(images), -1)

        try:
            return self.model(pixel_values=images, **options)
        except torch.OutOfMemoryError:
            raise  # Its message may mention a size too, but the remedy is a smaller batch.
        except (RuntimeError, ValueError) as error:
            is_about_size = "size" in str(error) or "shape" in str(error)
            if self.native_size and self.is_other_size and is_about_size:
                raise DgflowError(
                    f"the backbone cannot take images of {image_size} pixels ({error}). "
                    f"Set its `image_size: {self.native_size}`."
                ) from error
            raise


def _has_class_token(model: nn.Module) -> bool:
    """Return whether one of the model's parameters is named like a class token."""
    names = [name for name, _ in model.named_parameters()]
    return any("cls_token" in name or "class_embedding" in name for name in names)
