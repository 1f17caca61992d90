"""The families of transformers models whose features have been checked against the library's.

Planning imports this module, so it must not import any heavy library.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    """The facts about an architecture that decide how its feature vector is taken.

    Attributes
    ----------
    leading_tokens : int
        The number of tokens before the patches, not counting register tokens. The first of them
        is the class token.
    uses_pooler : bool
        Whether the feature vector is the model's `pooler_output`. ViT has a pooler too, but it is
        often untrained.
    masks_patches : bool
        Whether the model hides random patches by default, as a masked autoencoder does.
    has_registers : bool
        Whether register tokens stand between the leading tokens and the patches.
    has_native_size : bool
        Whether its position embeddings were learnt for the one image size in its config.
    needs_processor : bool
        Whether its published models normalise pixels by other statistics than ImageNet's.
    """

    leading_tokens: int = 0
    uses_pooler: bool = False
    masks_patches: bool = False
    has_registers: bool = False
    has_native_size: bool = False
    needs_processor: bool = False

    def differs_from_plain(self, pooling: str) -> bool:
        """Return whether the two versions of `Encoding.recipe` give different features."""
        if self.masks_patches:
            return True
        if pooling == "mean":
            # Version 1 takes every token after the first for a patch.
            return self.has_registers or self.leading_tokens > 1
        return self.uses_pooler


FAMILIES = {
    "vit": Family(leading_tokens=1, has_native_size=True),
    "deit": Family(leading_tokens=2, has_native_size=True),
    "vit_mae": Family(leading_tokens=1, masks_patches=True, has_native_size=True),
    "dinov2": Family(leading_tokens=1),
    "dinov2_with_registers": Family(leading_tokens=1, has_registers=True),
    "dinov3_vit": Family(leading_tokens=1, has_registers=True),
    "clip": Family(leading_tokens=1, uses_pooler=True, has_native_size=True, needs_processor=True),
    "siglip": Family(uses_pooler=True, has_native_size=True, needs_processor=True),
    "beit": Family(leading_tokens=1, uses_pooler=True, has_native_size=True, needs_processor=True),
    "swin": Family(has_native_size=True),
    "convnext": Family(uses_pooler=True),
    "convnextv2": Family(uses_pooler=True),
    "resnet": Family(),
}
"""The keys are the values of `model_type` in the models' configs."""


def family_of(model_type: str) -> Family | None:
    """Return the family of a config's `model_type`, or None if it has not been checked."""
    return FAMILIES.get(model_type.removesuffix("_vision_model"))
