"""Segmentation masks among a dataset's images. All data are synthetic."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import encoded, image_files, offered, packed, refusal, surveyed, write_files

pytestmark = pytest.mark.usefixtures("project")
PHOTOS = image_files(each=3)


def laid_out(pattern, flat=False):
    """Return photos, or black and white shapes, by a pattern of domain, class and number."""
    rng = np.random.default_rng(0)
    files = {}
    for number, (name, photo) in enumerate(PHOTOS.items()):
        domain, label, _ = name.split("/")
        shape = encoded(Image.fromarray(rng.random((8, 8)) < 0.5))
        files[pattern.format(d=domain, c=label, n=number)] = shape if flat else photo
    return files


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("{d}/{c}/{c} ({n}).png", "{d}/{c}/{c} ({n})_mask.png"),
        ("{d}/{c}/{n}.png", "{d}/{c}/{n}_mask_1.png"),
        ("{d}/{c}/ISIC_{n}.jpg", "{d}/{c}/ISIC_{n}_Segmentation.png"),
        ("{d}/{c}/img_{n}.png", "{d}/{c}/gt_{n}.png"),
        ("{d}/{c}/{n}scan.png", "{d}/{c}/{n}scanMask.png"),
        ("{d}/{c}/{n}.jpg", "{d}/{c}/{n}.png"),
        ("{d}/{c}/{n}.png", "{d}/{c}/masks/{n}.png"),
        ("{d}/{c}/{n}.png", "{d}/{c}_GT/{n}.png"),
        ("{d}/{c}/{n}.png", "{d}/Ground Truth/{n}.png"),
        ("{d}/{c}/case{n}/image.png", "{d}/{c}/case{n}/label.png"),
        ("{d}/{c}/images/{n}.png", "{d}/{c}/annotations/{n}.png"),
    ],
)
def test_masks_stop_a_run_with_the_setting_that_leaves_them_out(images, masks):
    files = laid_out(images) | laid_out(masks, flat=True)
    Path("data.zip").write_bytes(packed(files, "data.zip"))
    clean = surveyed(write_files(Path("clean"), laid_out(images)))
    for path in (write_files(Path("data"), files), "data.zip"):
        (setting,) = offered(refusal(path), "ignore_files")
        assert surveyed(path, **setting).domains.keys() == clean.domains.keys()
        assert surveyed(path, **setting).domains["a"].counts == {"cat": 3, "dog": 3}
    assert surveyed("data", **setting).domains == clean.domains


def test_masks_that_a_table_lists_are_found_too():
    files = laid_out("{d}/{c}/{n}.png") | laid_out("{d}/{c}/{n}-seg.png", flat=True)
    write_files(Path("data"), files)
    rows = [(path, *path.split("/")[:2]) for path in files]
    pd.DataFrame(rows, columns=["path", "domain", "label"]).to_csv("data/t.csv")
    message = refusal("data/t.csv")
    assert surveyed("data/t.csv", **offered(message, "ignore_files")[0]).domains["a"].size == 6
    assert surveyed("data/t.csv", **offered(message, "accept")[0]).domains["a"].size == 12


@pytest.mark.parametrize(
    "files",
    [
        laid_out("{d}/no_mask/{n}.png") | laid_out("{d}/mask/{n}.png"),
        laid_out("{d}/{c}/{n}.png") | laid_out("{d}/{c}/{n}_mask.png"),
        laid_out("{d}/{c}/{n}_mask.png", flat=True),
        laid_out("{d}/label_0/{n}.png", flat=True) | laid_out("{d}/label_1/{n}.png"),
        laid_out("{d}/{c}/{n}.jpg") | laid_out("sketch/{c}/{n}.png", flat=True),
        laid_out("{d}/{c}/{n}.png") | laid_out("{d}/{c}/gas_mask_{n}.png", flat=True),
        laid_out("{d}/lesion/{n}.png", flat=True) | laid_out("{d}/normal/{n}.png", flat=True),
    ],
    ids=["class", "photos", "only masks", "numbered classes", "sketches", "clip art", "dark"],
)
def test_other_images_are_not_taken_for_masks(files):
    survey = surveyed(write_files(Path("data"), files))
    assert sum(domain.size for domain in survey.domains.values()) == len(files)
