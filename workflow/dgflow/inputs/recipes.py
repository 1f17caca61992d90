"""Picks a backbone's `Encoding.recipe`, so that only features which were wrong are made again."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from dgflow.backbones.description import Encoding
from dgflow.backbones.families import family_of
from dgflow.backbones.hub import PROCESSOR_NAMES, hub_file
from dgflow.core.errors import DgflowError
from dgflow.core.memo import remembered
from dgflow.core.typed_json import decode, encode
from dgflow.inputs.jobs import FetchedWeights, FetchWeights
from dgflow.jobs.job import Job
from dgflow.jobs.record import Provenance

PLAIN, BY_FAMILY = 1, 2
_DINO = re.compile(r"facebook/(dino-vit[sb]\d+|dinov2-(small|base|large|giant))")


def recipe_of(encoding: Encoding, local: Path | None, fetching: Job) -> int:
    """The plain one wherever it is known to give the same, since stored features have its key."""
    if encoding.library != "transformers":
        return PLAIN
    # What cannot be read here is named by the job that loads it.
    with suppress(DgflowError, OSError, ValueError, KeyError):
        if local and (local.is_dir() or not encoding.model):
            return _by_files(encoding, local if local.is_dir() else local.parent, is_complete=True)
        if _DINO.fullmatch(encoding.model):
            return PLAIN
        # Planning downloads nothing for a model that no stored features can have come from.
        receipt = FetchedWeights.read(path := Path(fetching.output))
        is_its_own = decode(FetchWeights, Provenance.read(path).settings) == fetching.spec
        if is_its_own and not receipt.knows_families:
            revision = receipt.weights.revision
            return remembered(
                [encode(encoding), revision], [], lambda: (_by_hub(encoding, revision), [])
            )
    return BY_FAMILY


def _by_hub(encoding: Encoding, revision: str) -> int:
    folder = Path(str(hub_file(encoding.model, "config.json", revision))).parent
    return _by_files(encoding, folder, is_complete=False)


def _by_files(encoding: Encoding, folder: Path, is_complete: bool) -> int:
    def read(name: str) -> dict[str, Any]:
        return json.loads((folder / name).read_bytes()) if (folder / name).exists() else {}

    family = family_of(read("config.json")["model_type"])
    if family and family.differs_from_plain(encoding.pooling):
        return BY_FAMILY
    old, nested = map(read, PROCESSOR_NAMES)
    own = nested.get("image_processor", old)
    if (encoding.mean and encoding.std) or (is_complete and not own):
        return PLAIN
    has_same = all(own.get(name) == old.get(name, ()) for name in ("image_mean", "image_std"))
    is_scaled = own.get("do_rescale", True) and round(1 / own.get("rescale_factor", 1 / 255)) == 255
    return PLAIN if has_same and is_scaled and own.get("do_normalize", True) else BY_FAMILY
