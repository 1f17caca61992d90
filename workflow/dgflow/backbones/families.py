"""How each family of transformers models gives its features. Planning reads this too."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    leading_tokens: int = 0
    """Those that stand before the patches, registers aside. The first is the class token."""
    pools: bool = False
    """Whether its features are its `pooler_output`. ViT's pooler is often untrained."""
    masks: bool = False
    has_registers: bool = False
    has_own_size: bool = False
    """Whether it learnt positions for the one size in its config."""

    def differs_from_plain(self, pooling: str) -> bool:
        """Whether to run it as a plain ViT or ResNet would give other features."""
        has_more_tokens = self.has_registers or self.leading_tokens > 1
        return self.masks or (has_more_tokens if pooling == "mean" else self.pools)


FAMILIES = {
    "vit": Family(1, has_own_size=True),
    "deit": Family(2, has_own_size=True),
    "vit_mae": Family(1, masks=True, has_own_size=True),
    "dinov2": Family(1),
    "dinov2_with_registers": Family(1, has_registers=True),
    "dinov3_vit": Family(1, has_registers=True),
    "clip": Family(1, pools=True, has_own_size=True),
    "siglip": Family(pools=True, has_own_size=True),
    "beit": Family(1, pools=True, has_own_size=True),
    "swin": Family(has_own_size=True),
    "convnext": Family(pools=True),
    "convnextv2": Family(pools=True),
    "resnet": Family(),
}


def family_of(model_type: str) -> Family | None:
    """None for one that has not been checked."""
    return FAMILIES.get(model_type.removesuffix("_vision_model"))
