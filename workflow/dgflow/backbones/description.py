"""The settings that decide a backbone's features.

Planning imports this module, so it must not import any heavy library.
"""

from dataclasses import dataclass, field
from typing import Literal

MODULES = {
    "raw": (),
    "torchvision": ("torch", "torchvision", "dgflow.backbones.extractor"),
    "timm": ("torch", "timm", "dgflow.backbones.extractor"),
    "transformers": ("torch", "transformers.modeling_utils", "dgflow.backbones.extractor"),
    "tfidf": (),
    "sentence_transformers": (
        "torch",
        "transformers.modeling_utils",
        "dgflow.backbones.sentences.extractor",
    ),
}
"""A job imports these modules to run a backbone from each library."""

TEXT_LIBRARIES = ("tfidf", "sentence_transformers")
LIBRARIES_WITHOUT_WEIGHTS = ("raw", "tfidf")

USUAL_SIZE = 224
MAX_SIZE = 4096
OWN_SIZE = 0
"""This value of `image_size` means the size that the backbone was trained at."""
USUAL_MAX_TOKENS = 512
"""This is the length limit of a sentence encoder that declares none."""
OWN_POOLING = "own"
"""This value of `pooling` means the pooling that a sentence encoder's files declare."""

Check = Literal["unchecked_family", "no_processor"]
"""These problems stop a run, unless the user lists them in the backbone's `accept` setting."""


@dataclass(frozen=True)
class Origin:
    """The place where a backbone's weights are published.

    Attributes
    ----------
    library, model, weights : str
        These have the same meaning as in `Encoding`.
    revision : str
        A commit or a branch on the Hugging Face Hub. A branch may move, so an origin does not
        always give the same weights.
    """

    library: str
    model: str
    weights: str
    revision: str


@dataclass(frozen=True)
class Weights:
    """The identity of the exact weights that an origin or a local file gave.

    Attributes
    ----------
    sha256 : str
        The hash of the file or files.
    revision : str
        The commit that they came from, if they came from the Hugging Face Hub.
    """

    sha256: str
    revision: str


@dataclass(frozen=True)
class Encoding:
    """A description of how examples become feature vectors: a network and its preprocessing.

    Attributes
    ----------
    library : str
        One of "torchvision", "timm" and "transformers" for images, and "sentence_transformers" for
        text. "raw" and "tfidf" have no network.
    model : str
        The model's name in that library.
    weights : str
        The name of torchvision's pretrained weights. The other libraries ignore it.
    local : bool
        Whether the weights come from the user's own file or folder.
    image_size : int
        The width and height to which images are resized for the network. `OWN_SIZE` leaves it to
        the job that loads the weights. A saved model always has the real number.
    mean, std : tuple of float or None
        The statistics that normalise each channel. None means those of the pretrained weights.
    pooling : str
        How the output of a transformers model becomes one vector: "class_token" for the model's
        usual feature vector, or "mean" for the mean over its patches. A sentence encoder may also
        have "max", "last_token" or `OWN_POOLING`.
    shape : tuple of int or None
        The width, height and channels to which the "raw" library brings images.
    pixel_range : tuple of float or None
        The dataset's values of black and white, for images of more than 8 bits.
    recipe : int
        The version of the rule that takes features from a transformers model. Version 1 treats
        every model as a plain ViT or ResNet: it takes the class token if there is one, and the
        mean over positions otherwise. Version 2 follows the model's entry in `FAMILIES`, so that
        CLIP, for example, gives its `pooler_output`. A saved model keeps the version that it was
        fitted with, because its classifier only works on those features.
    prefix : str or None
        The words that a sentence encoder puts before every text. None means its own.
    max_tokens : int or None
        The length to which a sentence encoder cuts a text. None means its own limit.
    checks : tuple of str
        The values of `Check` that the user has not accepted. They change no features, so they are
        not part of any key.
    """

    library: str
    model: str = ""
    weights: str = "IMAGENET1K_V1"
    local: bool = False
    image_size: int = USUAL_SIZE
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    pooling: str = "class_token"
    shape: tuple[int, ...] | None = None
    pixel_range: tuple[float, ...] | None = None
    recipe: int = 1
    prefix: str | None = None
    max_tokens: int | None = None
    checks: tuple[str, ...] = field(default=(), compare=False)

    @property
    def reads_text(self) -> bool:
        """Whether the features are made from text."""
        return self.library in TEXT_LIBRARIES

    @property
    def is_sentence_encoder(self) -> bool:
        """Whether a pretrained network makes the features from text."""
        return self.library == "sentence_transformers"
