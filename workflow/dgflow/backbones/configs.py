"""What the config files of a transformers model say about its family and its images.

Planning imports this module, so it must not import any heavy library.
"""

import json
from pathlib import Path
from typing import Any

from dgflow.backbones.description import USUAL_SIZE, Encoding
from dgflow.backbones.families import FAMILIES, family_of
from dgflow.backbones.hub import (
    PREPROCESSOR_CONFIG,
    PROCESSOR_CONFIG,
    PROCESSOR_NAMES,
    cached_hub_file,
    hub_file,
)
from dgflow.core.errors import DgflowError

MODEL_CONFIG = "config.json"

# The configs of the published DINOv2 models give this size, but their processors crop to 224.
DINOV2_CONFIG_SIZE = 518


def local_config_folder(encoding: Encoding, local: Path | None) -> Path | None:
    """Return the user's own folder of config files, or None if they come from the Hub."""
    if local is None or local.is_dir():
        return local
    # A single file holds only weights. If a model is named too, that supplies the architecture.
    return None if encoding.model else local.parent


def config_folder(encoding: Encoding, local: Path | None, revision: str) -> Path:
    """Return the folder with a model's config files, downloading any that are not in the cache."""
    folder = local_config_folder(encoding, local)
    if folder is None:
        folder = hub_file(encoding.model, MODEL_CONFIG, revision).parent
        for name in PROCESSOR_NAMES:
            if not has_processor(folder):
                hub_file(encoding.model, name, revision, optional=True)
    return folder


def read_config(path: Path) -> dict[str, Any]:
    """Return the settings in a JSON file, or none if there is no such file."""
    if not path.exists():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise DgflowError(f"{path} is not a readable JSON config: {error}") from error


def has_processor(folder: Path) -> bool:
    """Return whether a model's folder describes how its images are prepared."""
    return any((folder / name).exists() for name in PROCESSOR_NAMES)


def processor_settings(folder: Path) -> dict[str, Any]:
    """Return the settings of a model's image processor, from whichever file holds them."""
    older_settings = read_config(folder / PREPROCESSOR_CONFIG)
    return read_config(folder / PROCESSOR_CONFIG).get("image_processor", older_settings)


def trained_size(folder: Path) -> int:
    """Return the width and height of the images that the model in a folder was trained on.

    The model's config decides if its position embeddings are tied to one size. Otherwise its
    image processor does, because the config of a ConvNeXt, for example, may give any size.
    """
    config = read_config(folder / MODEL_CONFIG)
    model_type = config.get("model_type", "")
    family = family_of(model_type)
    config_size = _config_size(config)
    if model_type.startswith("dinov2") and config_size == DINOV2_CONFIG_SIZE:
        config_size = USUAL_SIZE

    if family and family.has_native_size and config_size:
        size = config_size
    else:
        size = _processor_size(processor_settings(folder)) or config_size or USUAL_SIZE

    side = _side_of_square(size)
    if side is None:
        raise DgflowError(
            f"the model in {folder} takes images of size {size}, but dgflow supports only square "
            f"images. Give the backbone a side length, such as `image_size: {USUAL_SIZE}`."
        )
    return side


def _config_size(config: dict[str, Any]) -> Any:
    """Return the image size in a model's config, or None if it gives none."""
    if "pretrained_cfg" in config:
        # This is a timm model, whose size starts with the number of channels.
        return config["pretrained_cfg"].get("input_size", [])[1:]
    # A model such as CLIP has a config for each tower, in older files under the first name.
    vision_config = config.get("vision_config_dict") or config.get("vision_config") or config
    return vision_config.get("image_size")


def _processor_size(settings: dict[str, Any]) -> Any:
    """Return the size of the images that a processor gives, or None if it leaves them alone."""
    if settings.get("crop_size") and settings.get("do_center_crop", True):
        return settings["crop_size"]
    return settings.get("size") if settings.get("do_resize", True) else None


def _side_of_square(size: Any) -> int | None:
    """Return the side of a size like 384, [384, 384] or {"height": 384, "width": 384}, if any."""
    if isinstance(size, dict):
        size = size.get("shortest_edge") or [size.get("height"), size.get("width")]
    sides = set(size) if isinstance(size, list) else {size}
    side = sides.pop()
    return side if isinstance(side, int) and not sides else None


def check_known_configs(encoding: Encoding, local: Path | None, revision: str) -> None:
    """Make the encoding's `checks` on those config files that need no download.

    This stops a run early, and also when its features are already stored.
    """
    if encoding.library != "transformers":
        return
    folder = local_config_folder(encoding, local)
    if folder is not None:
        check_configs(encoding, folder)
    elif config_file := cached_hub_file(encoding.model, MODEL_CONFIG, revision):
        check_family(encoding, read_config(config_file).get("model_type"))


def check_configs(encoding: Encoding, folder: Path) -> None:
    """Raise an error if dgflow would have to guess how to run a model, and may not."""
    model_type = read_config(folder / MODEL_CONFIG).get("model_type", "")
    check_family(encoding, model_type)

    family = family_of(model_type)
    has_statistics = has_processor(folder) or (encoding.mean and encoding.std)
    must_have_statistics = family and family.needs_processor and "no_processor" in encoding.checks
    if must_have_statistics and not has_statistics:
        raise DgflowError(
            f"{folder} has no {PREPROCESSOR_CONFIG}, so dgflow does not know how to normalise "
            f"images for this {model_type} model. Add that file, or give the backbone its `mean` "
            "and `std`. To use ImageNet's values, give it `accept: [no_processor]`."
        )


def check_family(encoding: Encoding, model_type: str | None) -> None:
    """Raise an error if a model's family has not been checked, unless the user accepts that."""
    if model_type and not family_of(model_type) and "unchecked_family" in encoding.checks:
        raise DgflowError(
            f"dgflow has not been tested with the transformers family '{model_type}', and does "
            "not know which output to use as features. The tested families are "
            f"{', '.join(FAMILIES)}. To try it anyway, give the backbone `accept: "
            "[unchecked_family]`. dgflow then uses its class token, or the mean of its last "
            "hidden state if it has none."
        )
