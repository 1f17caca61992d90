"""The width and the speed of the networks that the default config lists.

Planning cannot run a network or download its config, so it takes its costs from here. They decide
no result.
"""

from typing import NamedTuple

TOKENS_PER_TIMED_TEXT = 100


class NetworkSize(NamedTuple):
    """A network's number of features, and its time on one core for an example.

    That is an image of 224 pixels, or a text of `TOKENS_PER_TIMED_TEXT` tokens.
    """

    width: int
    seconds_per_example: float


RESNET_18 = NetworkSize(width=512, seconds_per_example=0.06)
RESNET_50 = NetworkSize(width=2048, seconds_per_example=0.15)
E5_SMALL = NetworkSize(width=384, seconds_per_example=0.08)

NETWORK_SIZES = {
    "resnet18": RESNET_18,
    "resnet18.a1_in1k": RESNET_18,
    "resnet50": RESNET_50,
    "resnet50.a1_in1k": RESNET_50,
    "facebook/dinov2-small": NetworkSize(width=384, seconds_per_example=0.17),
    "facebook/dinov2-base": NetworkSize(width=768, seconds_per_example=0.57),
    "facebook/dino-vits8": NetworkSize(width=384, seconds_per_example=0.7),
    "facebook/dino-vitb8": NetworkSize(width=768, seconds_per_example=2.3),
    "sentence-transformers/all-MiniLM-L6-v2": NetworkSize(width=384, seconds_per_example=0.04),
    "intfloat/e5-small-v2": E5_SMALL,
}
"""The keys are values of `model`, because a config may give a backbone's name to any network."""
