"""Choose a backbone's recipe and image size, so that old features are kept unless they were wrong.

Older releases ran every transformers model like a plain ViT or ResNet (recipe 1), and resized
images to 224 pixels for every backbone. Today each model is run as its family requires (recipe 2),
and at its own size. Both settings are part of the features' key, so the old value is still chosen
wherever it is known to give the same features.
"""

import re
from pathlib import Path

from dgflow.backbones.configs import (
    MODEL_CONFIG,
    config_folder,
    local_config_folder,
    processor_settings,
    read_config,
    trained_size,
)
from dgflow.backbones.description import OWN_SIZE, USUAL_SIZE, Encoding
from dgflow.backbones.families import family_of
from dgflow.backbones.hub import PREPROCESSOR_CONFIG, hub_file
from dgflow.backbones.registries import timm_config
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
_TIMM_MODELS_OF_USUAL_SIZE = ("resnet18.a1_in1k", "resnet50.a1_in1k")
_TORCHVISION_MODELS_OF_OTHER_SIZE = re.compile(r"efficientnet_(b[1-7]|v2)|inception|swin_v2")


def choose_image_size(encoding: Encoding, local_path: Path | None, weights_job: Job) -> int:
    """Return the `image_size` with which a backbone's features are planned.

    The answer is the same before and after `weights_job` has run, so the keys are too.

    Parameters
    ----------
    encoding
        The backbone. Its `image_size` is the user's, or `OWN_SIZE` if they have set none.
    local_path, weights_job
        These have the same meaning as in `choose_recipe`.

    Returns
    -------
    int
        A number of pixels, or `OWN_SIZE` if the jobs are to look it up.
    """
    if encoding.image_size != OWN_SIZE:
        return encoding.image_size
    if encoding.library == "transformers" and (folder := local_config_folder(encoding, local_path)):
        return trained_size(folder)
    if _is_known_to_have_usual_size(encoding):
        return USUAL_SIZE

    receipt = _stored_receipt(weights_job)
    if encoding.library == "torchvision" or receipt is None or receipt.knows_sizes:
        return OWN_SIZE
    was_right = _look_up_size(encoding, receipt.weights.revision) == USUAL_SIZE
    return USUAL_SIZE if was_right else OWN_SIZE


def _is_known_to_have_usual_size(encoding: Encoding) -> bool:
    """Return whether a model's name alone shows that it was trained at 224 pixels."""
    if encoding.library == "torchvision":
        is_other_model = _TORCHVISION_MODELS_OF_OTHER_SIZE.match(encoding.model)
        return not is_other_model and "SWAG_E2E" not in _torchvision_weights_name(encoding)
    if encoding.library == "timm":
        return encoding.model.removeprefix("timm/") in _TIMM_MODELS_OF_USUAL_SIZE
    return bool(_KNOWN_PLAIN_MODELS.fullmatch(encoding.model))


def _torchvision_weights_name(encoding: Encoding) -> str:
    """Return the name of the weights, spelling out a `DEFAULT` that is of another size."""
    has_large_default = encoding.model in ("regnet_y_128gf", "vit_h_14")
    if encoding.weights == "DEFAULT" and has_large_default:
        return "IMAGENET1K_SWAG_E2E_V1"
    return encoding.weights


def _look_up_size(encoding: Encoding, revision: str) -> int:
    """Return a model's own size. That needs timm or the Hub's files, so the answer is cached."""

    def look_up() -> Answer:
        if encoding.library == "timm":
            return timm_config(encoding.model).input_size[-1], []
        return trained_size(config_folder(encoding, None, revision)), []

    try:
        return cached(["image_size", encoding.library, encoding.model, revision], [], look_up)
    except DgflowError as error:
        # To guess would either keep wrong features or discard right ones.
        raise DgflowError(
            f"{error}\n"
            f"The stored results of '{encoding.model}' may have used another image size than the "
            f"model's own. To keep them, give the backbone `image_size: {USUAL_SIZE}`."
        ) from error


def _stored_receipt(weights_job: Job) -> FetchedWeights | None:
    """Return the job's stored result, or None if it has none for these very weights."""
    file = Path(weights_job.output)
    try:
        receipt = FetchedWeights.read(file)
        fetched_spec = decode(FetchWeights, Provenance.read(file).settings)
    except DgflowError:
        return None
    return receipt if fetched_spec == weights_job.spec else None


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
        if folder := local_config_folder(encoding, local_path):
            return _recipe_from_files(encoding, folder, has_all_files=True)
        return _recipe_of_hub_model(encoding, weights_job)
    except (DgflowError, OSError, ValueError, KeyError):
        # The job that loads the model will report anything that is wrong with its files.
        return BY_FAMILY


def _recipe_of_hub_model(encoding: Encoding, weights_job: Job) -> int:
    if _KNOWN_PLAIN_MODELS.fullmatch(encoding.model):
        return PLAIN

    # Planning downloads nothing, unless an older release has fetched these very weights.
    receipt = _stored_receipt(weights_job)
    if receipt is None or receipt.knows_families:
        return BY_FAMILY
    revision = receipt.weights.revision

    def inspect_hub_files() -> Answer:
        folder = hub_file(encoding.model, MODEL_CONFIG, revision).parent
        return _recipe_from_files(encoding, folder, has_all_files=False), []

    return cached([encode(encoding), revision], [], inspect_hub_files)


def _recipe_from_files(encoding: Encoding, folder: Path, has_all_files: bool) -> int:
    """Decide from a model's config files. A folder in the Hub's cache may lack some of them."""
    family = family_of(read_config(folder / MODEL_CONFIG)["model_type"])
    if family and family.differs_from_plain(encoding.pooling):
        return BY_FAMILY

    # Recipe 1 reads only this file, and takes only the mean and std from it.
    plain_settings = read_config(folder / PREPROCESSOR_CONFIG)
    settings = processor_settings(folder)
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
