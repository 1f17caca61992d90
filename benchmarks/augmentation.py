"""Fine-tuning's input on one core, from synthetic JPEGs of 1,024 × 750: images a second."""

from collections import deque
from functools import partial

import numpy as np
import torch

from benchmarks.harness import RealData, Rows, timed
from dgflow.backbones.loading import Images
from dgflow.gpu_check.images_speed import Photos
from dgflow.gpu_check.samples import labels_of, photo

COLUMNS = ("Uses of each image", "torchvision", "dgflow", "Ratio")
PHOTOS = 24


def run(real: RealData) -> Rows:
    photos = Photos(
        [photo(seed, (1024, 750)) for seed in range(PHOTOS)], PHOTOS, 224, augments=True
    )
    images = Images(photos.read, labels_of(PHOTOS), 224, torch.device("cpu"), 0, cache_bytes=1e9)
    theirs = ours = 0.0
    # A trial of 5,001 steps uses each training image of PACS 50 to 100 times.
    for uses in range(1, 51):
        theirs += timed(partial(deque, map(photos.__getitem__, range(PHOTOS))))[0]
        ours += timed(partial(deque, images.load([(np.arange(PHOTOS), uses)])))[0]
        if uses in (1, 10, 50):
            rates = (f"{uses * PHOTOS / seconds:.0f}" for seconds in (theirs, ours))
            yield [str(uses), *rates, f"{theirs / ours:.1f}×"]
