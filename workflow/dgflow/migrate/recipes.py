"""Choose a backbone's `Encoding.recipe`, so that old features are kept unless they were wrong.

Older releases ran every transformers model like a plain ViT or ResNet (recipe 1). Today each model
is run as its family requires (recipe 2). The recipe is part of the features' key, so recipe 1 is
still chosen wherever the two are known to give the same features.
"""

import json
import re
from pathlib import Path
from typing import Any

from dgflow.backbones.description import Encoding
from dgflow.backbones.families import family_of
from dgflow.backbones.hub import PROCESSOR_NAMES, hub_file
from dgflow.core.errors import DgflowError
from dgflow.core.memo import Answer, cached
from dgflow.core.typed_json import decode, encode
from dgflow.inputs.jobs import FetchedWeights, FetchWeights
from dgflow.jobs.job import Job
from dgflow.jobs.record import Provenance

PLAIN = 1
BY_FAMILY = 2
MAX_PIXEL_VALUE = 255
_KNOWN_PLAIN_MODELS = re.compile(r"facebook/(dino-vit[sb]\d+|dinov2-(small|base|large|giant))")


def choose_recipe(encoding: Encoding, local_path: Path | None, weights_job: Job) -> int:
    """Return the recipe for a backbone's features.

    Parameters
    ----------
    encoding
        The backbone and its preprocessing. Its own `recipe` is ignored.
    local_path
        The user's file or folder of weights, if there is one.
    weights_job
        The job that fetches the weights, whose stored result shows which release ran it.

    Returns
    -------
    int
        `PLAIN` if that is known to give the right features, and otherwise `BY_FAMILY`.
    """
    if encoding.library != "transformers":
        return PLAIN
    try:
        if local_path and local_path.is_dir():
            return _recipe_from_files(encoding, local_path, has_all_files=True)
        if local_path and not encoding.model:
            return _recipe_from_files(encoding, local_path.parent, has_all_files=True)
        return _recipe_of_hub_model(encoding, weights_job)
    except (DgflowError, OSError, ValueError, KeyError):
        # The job that loads the model will report anything that is wrong with its files.
        return BY_FAMILY


def _recipe_of_hub_model(encoding: Encoding, weights_job: Job) -> int:
    if _KNOWN_PLAIN_MODELS.fullmatch(encoding.model):
        return PLAIN

    # Planning downloads nothing, unless an older release has fetched these very weights.
    receipt_file = Path(weights_job.output)
    receipt = FetchedWeights.read(receipt_file)
    fetched_spec = decode(FetchWeights, Provenance.read(receipt_file).settings)
    if fetched_spec != weights_job.spec or receipt.knows_families:
        return BY_FAMILY
    revision = receipt.weights.revision

    def inspect_hub_files() -> Answer:
        folder = Path(str(hub_file(encoding.model, "config.json", revision))).parent
        return _recipe_from_files(encoding, folder, has_all_files=False), []

    return cached([encode(encoding), revision], [], inspect_hub_files)


def _recipe_from_files(encoding: Encoding, folder: Path, has_all_files: bool) -> int:
    """Decide from a model's config files. A folder in the Hub's cache may lack some of them."""
    family = family_of(_read_config(folder / "config.json")["model_type"])
    if family and family.differs_from_plain(encoding.pooling):
        return BY_FAMILY

    # Recipe 1 reads only the first of these files, and takes only the mean and std from it.
    plain_settings, processor = (_read_config(folder / name) for name in PROCESSOR_NAMES)
    settings = processor.get("image_processor", plain_settings)
    is_set_by_user = encoding.mean and encoding.std
    if is_set_by_user or (has_all_files and not settings):
        return PLAIN

    has_same_statistics = all(
        name in plain_settings and settings.get(name) == plain_settings[name]
        for name in ("image_mean", "image_std")
    )
    rescale_factor = settings.get("rescale_factor", 1 / MAX_PIXEL_VALUE)
    is_rescaled = settings.get("do_rescale", True) and round(1 / rescale_factor) == MAX_PIXEL_VALUE
    if has_same_statistics and is_rescaled and settings.get("do_normalize", True):
        return PLAIN
    return BY_FAMILY


def _read_config(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}
