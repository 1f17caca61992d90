"""Which examples are found to be copies of each other, and which are not."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from dgflow.data.example import Example, content_digest
from dgflow.data.similar import neighbours
from dgflow.data.similar.search import CopySearch
from helpers import encoded


def copied(contents):
    """Return the positions in each set of copies, among encoded pictures or rows."""
    examples = [Example("a", "x", "", content) for content in contents]
    search = CopySearch(lambda: examples, Path(), pixel_range=None)
    digests = np.array([content_digest(example.load(Path())) for example in examples])
    for example, digest in zip(examples, digests.tolist(), strict=True):
        search.add(example, example.load(Path()), digest)
    return sorted(np.flatnonzero(np.isin(digests, found)).tolist() for found in search.sets())


def copied_rows(*tables):
    return copied(np.vstack(tables).astype(np.float32))


def photo(rng, size=(96, 72)):
    colours = Image.fromarray(rng.integers(256, size=(12, 16, 3), dtype=np.uint8))
    return colours.resize(size, Image.Resampling.BICUBIC)


def turned(picture):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    large = picture.resize((1203, 901)).transpose(Image.Transpose.ROTATE_90)
    return encoded(large, "JPEG", exif=exif)


SAVED_AGAIN = {
    "identical": encoded,
    "tiff": lambda picture: encoded(picture, "TIFF"),
    "jpeg": lambda picture: encoded(picture, "JPEG", quality=50),
    "webp": lambda picture: encoded(picture, "WEBP"),
    "halved": lambda picture: encoded(picture.reduce(2), "JPEG"),
    "stretched": lambda picture: encoded(picture.resize((224, 224))),
    "large, with an orientation": turned,
}


@pytest.mark.parametrize("how", SAVED_AGAIN)
def test_a_picture_that_was_saved_again_is_a_copy(how):
    rng = np.random.default_rng(0)
    photos = [photo(rng) for _ in range(30)]
    contents = [*map(encoded, photos), *map(SAVED_AGAIN[how], photos[:3])]
    assert copied(contents) == [[0, 30], [1, 31], [2, 32]]


def test_other_photos_of_one_object_are_not_copies():
    rng = np.random.default_rng(0)
    scenes = [photo(rng) for _ in range(10)]
    views = [scene.crop((left, 0, left + 80, 72)) for scene in scenes for left in (0, 2, 8)]
    assert copied([encoded(view, "JPEG") for view in views]) == []


def test_blank_pictures_and_shots_with_their_own_noise_are_not_copies():
    rng = np.random.default_rng(0)
    pictures = [Image.new("L", (64, 64), level) for level in range(5)]
    for top in range(0, 56, 8):
        shots = rng.normal(60, 4, size=(4, 64, 64))
        shots[:, top : top + 8] += 120
        pictures += [Image.fromarray(shot) for shot in shots.astype(np.uint8)]
    assert copied([encoded(picture) for picture in pictures]) == []


def test_a_small_mark_or_a_colour_tells_pictures_on_one_background_apart():
    rng = np.random.default_rng(0)
    pictures = [Image.new("RGB", (200, 200), "white") for _ in range(60)]
    for picture in pictures:
        picture.paste(Image.fromarray(rng.random((4, 4)) < 0.5).resize((12, 12)), (90, 90))
    # These two colours have the same grey level.
    for colour in [(255, 0, 0), (0, 130, 0)]:
        pictures.append(Image.new("RGB", (200, 200), "white"))
        pictures[-1].paste(colour, (50, 50, 150, 150))
    contents = [*map(encoded, pictures), encoded(pictures[0], "JPEG", quality=90)]
    assert copied(contents) == [[0, 62]]


def test_real_photos_and_digits_are_copies_only_of_themselves(real_data):
    photos = [file.read_bytes() for file in sorted(real_data.glob("pacs_sample/*/*/*"))]
    assert len(photos) == 280 and copied(photos) == []

    pixels = gzip.decompress((real_data / "mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    arrays = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28)[:2000]
    digits = [Image.fromarray(array) for array in arrays]
    contents = [*map(encoded, digits), *(encoded(digit, "JPEG") for digit in digits[:20])]
    assert copied(contents) == [[number, 2000 + number] for number in range(20)]


ROUNDED = {
    "identical": lambda rows: rows,
    "two decimals": lambda rows: rows.round(2),
    "four digits": lambda rows: np.char.mod("%.4g", rows).astype(float),
    "half precision": lambda rows: rows.astype(np.float16),
}


@pytest.mark.parametrize("how", ROUNDED)
@pytest.mark.parametrize("width", [8, 100])
def test_a_rounded_row_is_a_copy(how, width):
    table = np.random.default_rng(0).normal(size=(400, width))
    table[:, :3] *= [0, 0.001, 5000]
    assert copied_rows(table, ROUNDED[how](table[:2])) == [[0, 400], [1, 401]]


def test_a_row_that_differs_in_one_value_is_not_a_copy():
    table = np.random.default_rng(0).normal(size=(100, 20)).round(2)
    assert copied_rows(table, table[:50] + np.eye(20)[0]) == []


def site_covariates(rng):
    covariates = rng.normal(size=(30, 10))[rng.integers(30, size=2000)]
    return np.column_stack([covariates, rng.integers(4, size=(2000, 2))])


REPEATING_BY_CHANCE = {
    "a few categories": lambda rng: rng.integers(4, size=(2000, 5)),
    "scaled categories": lambda rng: np.log(rng.integers(1, 30, size=(2000, 2)) + 0.3),
    "coarse measures": lambda rng: rng.normal(size=(2000, 3)).round(1),
    "rare symptoms": lambda rng: rng.random((2000, 30)) < 0.05,
    "related symptoms": lambda rng: rng.normal(size=(2000, 2)) @ rng.normal(size=(2, 40)) > 0,
    "covariates of a site": site_covariates,
    "constant": lambda rng: np.ones((50, 3)),
}


@pytest.mark.parametrize("kind", REPEATING_BY_CHANCE)
def test_rows_that_repeat_by_chance_are_not_copies(kind):
    table = REPEATING_BY_CHANCE[kind](np.random.default_rng(0))
    assert len(np.unique(table, axis=0)) < len(table)
    assert copied_rows(table) == []


def test_a_copied_domain_is_found_even_among_three_rounded_columns():
    table = np.random.default_rng(0).normal(size=(120, 3)).round(2)
    assert copied_rows(table, table[:60]) == [[row, 120 + row] for row in range(60)]


def test_neighbours_are_exact_among_few_points():
    points = np.random.default_rng(0).normal(size=(100, 5)).astype(np.float32)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    expected = distances.argsort(axis=1)[:, 1 : neighbours.N_NEIGHBOURS + 1]
    assert (neighbours.find_neighbours(points).indices == expected).all()


def test_the_number_of_comparisons_is_linear_even_if_all_points_are_alike(monkeypatch):
    leaf_sizes = []
    monkeypatch.setattr(
        neighbours, "_search_leaf", lambda _, leaf, __: leaf_sizes.append(len(leaf))
    )
    neighbours.find_neighbours(np.zeros((10_000, 4), np.float32))
    assert max(leaf_sizes) <= neighbours.LEAF_SIZE
    assert sum(leaf_sizes) == neighbours.N_TREES * 10_000
