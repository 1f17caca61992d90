"""Images per second from an archive, in a GPU's batches and with a network that costs nothing."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks.harness import RealData, Rows, require
from dgflow.backbones.extractor import BATCH_SIZES, Extractor
from dgflow.backbones.networks import Backbone
from dgflow.backbones.preprocessing import IMAGENET
from dgflow.core.parquet import read_chunks, to_matrix
from dgflow.core.timing import timed
from dgflow.gpu_check.images_speed import Photos
from dgflow.gpu_check.photo_files import extract_to_file, write_manifest, write_photos
from dgflow.gpu_check.samples import photo

COLUMNS = ("Photos", "Workers", "DataLoader", "dgflow", "Ratio")
PHOTO_SIZE = (1024, 750)
N_PHOTOS = 768
DISTINCT_PHOTOS = 16
IMAGE_SIZE = 224
BATCH_SIZE = BATCH_SIZES["cuda"]
WORKERS = (1, 2)
ROUNDS = 3


def run(test_data: RealData) -> Rows:
    """Yield one row for each number of workers."""
    contents = [photo(seed, PHOTO_SIZE) for seed in range(DISTINCT_PHOTOS)]
    backbone = Backbone(torch.nn.AdaptiveAvgPool2d(1), IMAGENET, IMAGE_SIZE)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        paths = write_photos(contents * (N_PHOTOS // DISTINCT_PHOTOS), folder)
        manifest = write_manifest(paths, folder / "archive.parquet", embed=True)
        for workers in WORKERS:
            yield compare_speeds(backbone, paths, manifest, workers)


def compare_speeds(
    backbone: Backbone, paths: list[Path], manifest: Path, workers: int
) -> list[str]:
    """Check that dgflow and a DataLoader give the same features, and return their speeds."""
    loader = DataLoader(Photos(paths, len(paths), IMAGE_SIZE), BATCH_SIZE, num_workers=workers)

    def extract_plainly() -> torch.Tensor:
        return torch.cat([backbone(images) for images, _ in loader])

    extractor = Extractor(backbone, "cpu", workers, BATCH_SIZE)
    extract_with_dgflow = partial(extract_to_file, extractor, manifest)
    chunks = read_chunks(extract_with_dgflow())
    features = np.concatenate([to_matrix(chunk["features"]) for chunk in chunks])
    require(np.allclose(features, extract_plainly(), atol=1e-3), "the features")

    # The contenders take turns, so that other load on the machine slows them equally.
    rounds = []
    for _ in range(ROUNDS):
        rounds.append([timed(extract_plainly).seconds, timed(extract_with_dgflow).seconds])
    peer_speed, our_speed = len(paths) / np.median(rounds, axis=0)
    width, height = PHOTO_SIZE
    return [
        f"{width:,} × {height:,}",
        str(workers),
        f"{peer_speed:.0f}",
        f"{our_speed:.0f}",
        f"{our_speed / peer_speed:.1f}×",
    ]
