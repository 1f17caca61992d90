"""Images with more than 8 bits, odd tags and rare formats. All are synthetic."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageOps

import dgflow
from dgflow.backbones.loading import Images
from dgflow.data import images
from helpers import (
    config_for,
    contents,
    encoded,
    experiment,
    image_files,
    offered,
    picture,
    refusal,
    run_here,
    stale,
    surveyed,
    write_files,
)

pytestmark = pytest.mark.usefixtures("project")
FILES = image_files(each=4)
GREY = {name: np.array(Image.open(io.BytesIO(c)).convert("L")) for name, c in FILES.items()}
for levels in GREY.values():
    levels[0, :2] = 0, 255


def tiff(levels, dtype):
    return encoded(Image.fromarray(levels.astype(dtype)), "TIFF")


def colour_png(levels):
    """Return an image of 16 bits a channel, which Pillow cannot write."""
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in np.dstack([levels] * 3))
    header = struct.pack(">2I5B", *levels.shape[::-1], 16, 2, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


DEEP = {
    "12 bits": lambda unit: tiff((unit * 4095).round(), "u2"),
    "14 bits": lambda unit: tiff((unit * 16383).round(), "u2"),
    "12 bits in colour": lambda unit: colour_png((unit * 4095).round()),
    "floats to 600": lambda unit: tiff(unit * 600, "f4"),
    "floats about 0": lambda unit: tiff(unit * 2 - 1, "f4"),
    "small floats": lambda unit: tiff(unit / 64, "f4"),
    "signed": lambda unit: tiff((unit * 2000 - 1000).round(), "i4"),
}


def with_deep_domain(form, folder="data"):
    files = {
        name: DEEP[form](levels / 255) if name[0] == "c" else encoded(Image.fromarray(levels))
        for name, levels in GREY.items()
    }
    return write_files(Path(folder), files)


@pytest.mark.parametrize("form", DEEP)
def test_images_that_would_decode_flat_or_dark_stop_with_the_range_that_reads_them(form):
    message = refusal(with_deep_domain(form))
    assert "in 'c', 8 of 8 images" in message
    (setting,) = offered(message, "pixel_range")
    assert not surveyed("data", **setting).warnings
    assert surveyed("data", **offered(message, "accept")[0]).warnings
    found = images.decode(Path("data/c/cat/0.png").read_bytes(), **setting).convert("L")
    assert np.abs(np.asarray(found, int) - GREY["c/cat/0.png"]).max() <= 6 * (
        form == "small floats"
    )


def test_one_dark_frame_among_full_ones_is_only_a_warning():
    files = {name: tiff(levels.astype(int) * 257, "u2") for name, levels in GREY.items()}
    files |= {f"a/cat/more{n}.tif": tiff(np.eye(8, k=n) * 60000, "u2") for n in range(4)}
    assert not surveyed(write_files(Path("data"), files)).warnings
    Path("data/a/cat/night.tif").write_bytes(tiff(GREY["a/cat/0.png"], "u2"))
    assert "such as a/cat/night.tif" in surveyed("data").warnings[0]


def test_the_range_reaches_features_fine_tuning_and_the_model():
    entry = {"path": str(with_deep_domain("12 bits")), "pixel_range": [0, 4095]}
    run_here(config_for(entry, experiment("linear", held_out=["a"])), "models")
    stored = pd.read_parquet("results/features/toy/raw/c.parquet").set_index("id").features
    expected = GREY["c/dog/0.png"]
    file = Path("data/c/dog/0.png")
    np.testing.assert_allclose(stored["c/dog/0.png"] * 255, expected.ravel(), atol=1e-4)
    assert "features/toy/raw/c.parquet" in stale(config_for(entry | {"pixel_range": [0, 4000]}))

    loader = Images(lambda row: file.read_bytes(), None, 8, torch.device("cpu"), 0, 0, (0, 4095))
    (loaded,) = loader.load([(np.array([0]), None)])
    assert ((255 * loaded[0, 0]).round().numpy() == expected).all()

    model = dgflow.load("results/models/linear/toy/raw.npz")
    for deep in (file, [Image.open(file)], [np.asarray(Image.open(file))]):
        assert (model.predict_proba(deep) == model.predict_proba([expected])).all()
    with pytest.raises(dgflow.DgflowError, match="nearly black"):
        model.predict(tiff(expected, "u2"))


@pytest.mark.parametrize(
    ("suffix", "kind"),
    [(".jfif", "JPEG"), (".avif", "AVIF"), (".jp2", "JPEG2000"), (".tga", "TGA"), (".pnm", "PPM")],
)
def test_every_suffix_that_pillow_reads_is_an_image(suffix, kind):
    files = {
        n.replace(f".{kind.lower()}", suffix): c for n, c in image_files(each=1, kind=kind).items()
    }
    found = contents(write_files(Path("data"), files | {"a/cat/x.eps": b"", "a/cat/x.h5": b""}))
    assert [images.decode(content).size for *_, content in found] == [(8, 8)] * 6


@pytest.mark.parametrize(
    ("content", "name"), [(b"\0\0\0\x18ftypheic", "HEIC"), (bytes(128) + b"DICM", "DICOM")]
)
def test_heic_and_dicom_are_named_under_any_suffix(content, name):
    with pytest.raises(images.UnreadableImage, match=f"cannot read {name}: convert it"):
        images.decode(content)


def test_16_bit_colour_in_planes_is_refused_as_pillow_garbles_it():
    tags = {256: 2, 257: 2, 258: 16, 262: 2, 273: 8, 277: 3, 279: 24, 284: 2}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    content = b"II*\0" + struct.pack("<I24sH", 32, bytes(24), len(tags)) + entries + bytes(4)
    with pytest.raises(images.UnreadableImage, match="separate planes"):
        images.decode(content)


def with_pages(kind, *sizes):
    rng = np.random.default_rng(1)
    first, *others = [picture(rng, size=size) for size in sizes]
    return encoded(first, kind, save_all=True, append_images=others)


@pytest.mark.parametrize(
    "sizes",
    [[(8, 8), (8, 8)], [(8, 8), (32, 32)], [(32, 32), (16, 16), (32, 32)], [(32, 32), (16, 4)]],
)
def test_a_tiff_whose_other_pages_would_be_lost_stops_a_run(sizes):
    write_files(Path("data"), FILES | {"b/cat/stack.tif": with_pages("TIFF", *sizes)})
    message = refusal("data")
    assert "1 of the images, such as b/cat/stack.tif, have several pages" in message
    assert surveyed("data", **offered(message, "accept")[0]).warnings


def test_pyramids_and_a_cameras_second_picture_lose_nothing():
    files = {
        "b/cat/slide.tif": with_pages("TIFF", (41, 30), (20, 15), (10, 7)),
        "b/dog/camera.jpg": with_pages("MPO", (12, 8), (12, 8)),
    }
    assert not surveyed(write_files(Path("data"), FILES | files)).warnings


def test_a_stray_animation_is_warned_of_and_many_stop_a_run():
    files = image_files() | {"b/cat/0.gif": with_pages("GIF", (8, 8), (8, 8))}
    assert "b/cat/0.gif" in surveyed(write_files(Path("data"), files)).warnings[0]
    clips = {f"b/cat/{side}.gif": with_pages("GIF", (side, 8), (side, 8)) for side in (9, 10)}
    assert "extra_pages" in refusal(write_files(Path("data"), clips))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_turned_as_pillow_turns_it_whatever_its_other_tags(orientation):
    def jpeg(*tags):
        entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
        exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)
        return encoded(picture(np.random.default_rng(0), size=(8, 4)), "JPEG", exif=exif)

    turn = (274, 3, 1, bytes([orientation]))
    resolution_as_text = (282, 2, 3, b"72")
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(jpeg(turn))))
    odd = jpeg(turn, resolution_as_text)
    assert np.array_equal(images.decode(odd), expected)
    assert images.read_image_header(odd, upright=True).size == expected.size
