"""How extraction shares out its work, and how it continues after it was stopped."""

import shutil
import threading
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

from dgflow.backbones import extractor
from dgflow.backbones.extractor import Extractor
from dgflow.backbones.networks import Backbone
from dgflow.core.parquet import to_matrix
from dgflow.jobs.resuming import SAVE_INTERVAL_VARIABLE, SaveTimer, resume_path
from helpers import config_for, experiment, image_files, packed, run_here, stored_project

OUTPUT = Path("results/features/toy/vit/a.parquet")
N_IMAGES = 20
PATIENCE_SECONDS = 20


@pytest.fixture
def extract(project, monkeypatch):
    """Extract a domain of an archive, in chunks of five images and batches of up to three."""
    stored_project(project)
    Path("images.zip").write_bytes(packed(image_files(domains="ab"), "images.zip"))
    monkeypatch.setattr("dgflow.data.manifest.ROWS_PER_CHUNK", 5)

    def run(threads=1, batch_size=3, **settings):
        study = experiment("linear", backbones=["vit"], selection=["oracle"])
        backbones = {"vit": {"batch_size": batch_size}}
        config = config_for("images.zip", study, backbones=backbones, **settings)
        run_here(config, str(OUTPUT), threads=threads)
        return pq.read_table(OUTPUT)

    return run


@pytest.fixture
def reads(monkeypatch):
    """Record the images that are read, and fail when there have been `reads.limit` of them."""

    class Reads(list):
        limit = None

    def read(row, folder):
        if len(ids) == ids.limit:
            raise TimeoutError
        ids.append(row["id"])
        return row["image"]

    ids = Reads()
    monkeypatch.setattr("dgflow.inputs.features.image_bytes", read)
    return ids


def stop_after(n_images, extract, reads, **settings):
    reads.clear()
    reads.limit = n_images
    with pytest.raises(TimeoutError):
        extract(**settings)
    reads.clear()
    reads.limit = None


def mean_colour_extractor(threads):
    backbone = Backbone(torch.nn.AdaptiveAvgPool2d(1), ([0] * 3, [1] * 3), 4)
    return Extractor(backbone, "cpu", threads, batch_size=2)


def test_all_threads_decode_at_once_although_a_chunk_has_fewer_images(extract, monkeypatch):
    alone = extract(batch_size=128)
    threads = 10
    everyone_is_decoding = threading.Barrier(threads, timeout=PATIENCE_SECONDS)

    def read(row, folder):
        everyone_is_decoding.wait()
        return row["image"]

    monkeypatch.setattr("dgflow.inputs.features.image_bytes", read)
    assert extract(threads, batch_size=128).equals(alone)


def test_only_a_few_batches_are_under_way_at_once():
    taken = []

    def batches():
        for level in range(100):
            taken.append(level)
            yield [Image.new("RGB", (4, 4), (level,) * 3)] * 2

    stream = mean_colour_extractor(threads=2).stream(batches(), lambda image: image)
    for level, features in enumerate(stream):
        np.testing.assert_allclose(255 * features, np.full((2, 3), level), atol=1e-3)
        assert len(taken) <= level + 6
    assert level == 99


def test_a_gpu_is_driven_by_one_thread_that_decodes_nothing(monkeypatch):
    decoding_threads = set()
    network_threads = set()

    def load(level):
        decoding_threads.add(threading.get_ident())
        return Image.new("RGB", (4, 4), (level,) * 3)

    def forward(pixels, mixed_precision):
        network_threads.add(threading.get_ident())
        return pixels[:, 0, 0].numpy()

    on_device = mean_colour_extractor(threads=3)
    on_device.device = "meta"
    monkeypatch.setattr(on_device, "_forward", forward)
    assert on_device(range(41), load, lambda count: None)[:, 0].tolist() == list(range(41))
    assert len(network_threads) == 1 and network_threads.isdisjoint(decoding_threads)


def test_a_short_extraction_saves_nothing(extract, reads):
    stop_after(12, extract, reads)
    assert not resume_path(OUTPUT).exists()


@pytest.mark.parametrize("batches_per_save", [1, 3])
def test_a_stopped_extraction_continues_and_gives_the_same_features(
    extract, reads, monkeypatch, batches_per_save
):
    undisturbed = extract()
    all_ids = undisturbed["id"].to_pylist()
    answers = iter(100 * ([False] * (batches_per_save - 1) + [True]))
    monkeypatch.setattr(SaveTimer, "is_due", lambda timer: next(answers))
    monkeypatch.setattr("dgflow.inputs.saved_features.UNSAVED_BYTES_IN_MEMORY", 1)

    # The batches have 3, 2, 3, 2, 3 and 2 images, so the first stop is in the middle of a chunk.
    stop_after(8, extract, reads)
    first_change = resume_path(OUTPUT).stat().st_mtime_ns
    stop_after(7, extract, reads)
    assert resume_path(OUTPUT).stat().st_mtime_ns > first_change

    assert extract().equals(undisturbed)
    assert reads == all_ids[15:]
    assert not resume_path(OUTPUT).exists()


@pytest.mark.parametrize("change", ["key", "precision", "probe", "damage"])
def test_saved_features_that_do_not_fit_are_computed_again(extract, reads, monkeypatch, change):
    monkeypatch.setenv(SAVE_INTERVAL_VARIABLE, "0")
    stop_after(8, extract, reads)

    settings = {}
    if change == "key":
        Path("images.zip").write_bytes(packed(image_files(domains="ab", seed=1), "images.zip"))
    elif change == "precision":
        settings["precision"] = "bfloat16"
    elif change == "probe":
        monkeypatch.setattr(
            extractor, "resized", lambda image, size: np.array(image.resize(size, 0))
        )
    else:
        part = resume_path(OUTPUT) / "0.parquet"
        content = bytearray(part.read_bytes())
        content[60] ^= 1
        part.write_bytes(content)

    continued = extract(**settings)
    assert len(reads) == N_IMAGES
    shutil.rmtree("results")
    assert continued.equals(extract(**settings))


def test_an_extraction_continues_with_another_batch_size(extract, reads, monkeypatch):
    undisturbed = to_matrix(extract()["features"])
    monkeypatch.setenv(SAVE_INTERVAL_VARIABLE, "0")
    stop_after(8, extract, reads)
    continued = to_matrix(extract(batch_size=4)["features"])
    assert len(reads) == N_IMAGES - 8
    np.testing.assert_allclose(continued, undisturbed, atol=1e-5)
