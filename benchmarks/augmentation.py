"""Augmented images per second on one core, from synthetic JPEGs of 1,024 × 750."""

from functools import partial

import numpy as np
import torch

from benchmarks.harness import RealData, Rows
from dgflow.backbones.loading import Images
from dgflow.core.timing import timed
from dgflow.gpu_check.images_speed import Photos
from dgflow.gpu_check.samples import make_labels, photo

COLUMNS = ("Uses of each image", "torchvision", "dgflow", "Ratio")
N_PHOTOS = 24
IMAGE_SIZE = 224
# A trial of 5,001 steps uses each training image of PACS 50 to 100 times.
REPORTED_USES = (1, 10, 50)


def run(test_data: RealData) -> Rows:
    """Yield the mean speed after each image has been used once, and after many uses."""
    files = [photo(seed, (1024, 750)) for seed in range(N_PHOTOS)]
    photos = Photos(files, N_PHOTOS, IMAGE_SIZE, augments=True)
    labels = make_labels(N_PHOTOS)
    workers = 0
    images = Images(photos.read, labels, IMAGE_SIZE, torch.device("cpu"), workers, cache_bytes=1e9)

    def load_with_torchvision() -> object:
        return [photos[row] for row in range(N_PHOTOS)]

    def load_with_dgflow(seed: int) -> object:
        return list(images.load([(np.arange(N_PHOTOS), seed)]))

    peer_seconds = 0.0
    our_seconds = 0.0
    for uses in range(1, max(REPORTED_USES) + 1):
        peer_seconds += timed(load_with_torchvision).seconds
        our_seconds += timed(partial(load_with_dgflow, seed=uses)).seconds
        if uses in REPORTED_USES:
            n_loaded = uses * N_PHOTOS
            yield [
                str(uses),
                f"{n_loaded / peer_seconds:.0f}",
                f"{n_loaded / our_seconds:.0f}",
                f"{peer_seconds / our_seconds:.1f}×",
            ]
