"""What decides a backbone's features. Planning reads this, so it imports no library."""

from dataclasses import dataclass

MODULES = {
    "raw": (),
    "torchvision": ("torch", "torchvision", "dgflow.backbones.extractor"),
    "timm": ("torch", "timm", "dgflow.backbones.extractor"),
    "transformers": ("torch", "transformers.modeling_utils", "dgflow.backbones.extractor"),
}
"""What a job imports to run a backbone of each library."""


@dataclass(frozen=True)
class Origin:
    """Where weights are published. `revision` may be a branch, which can move."""

    library: str
    model: str
    weights: str
    revision: str


@dataclass(frozen=True)
class Weights:
    """The very weights that an origin or a file gave."""

    sha256: str
    revision: str


@dataclass(frozen=True)
class Encoding:
    """A network and its preprocessing; or, with the library `raw`, the `shape` of the pixels."""

    library: str
    model: str = ""
    weights: str = "IMAGENET1K_V1"
    local: bool = False
    image_size: int = 224
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    pooling: str = "class_token"
    shape: tuple[int, ...] | None = None
    pixel_range: tuple[float, ...] | None = None
    """The dataset's."""
    recipe: int = 1
    """At 1, every transformers model is run as a plain ViT or ResNet is; at 2, as its family is.

    A stored model keeps the recipe that it was fitted with.
    """
