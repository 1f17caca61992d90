"""Which examples are found to be copies of each other, and which are not."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from dgflow.data.columns import Column
from dgflow.data.copies import DuplicateIndex
from dgflow.data.example import Example, Reading, content_digest
from dgflow.data.links import LinkFinder
from dgflow.data.rows import Rows
from dgflow.data.similar import neighbours, rivals, rounding, row_file
from dgflow.data.similar.picture_search import PictureSearch
from dgflow.data.similar.row_search import RowSearch
from helpers import encoded


def positions_in(sets, digests):
    digests = np.array(digests)
    return sorted(np.flatnonzero(np.isin(digests, members)).tolist() for members in sets)


def copied(contents):
    """Return the positions in each set of copies, among encoded pictures."""
    examples = [Example("a", "x", "", content) for content in contents]
    search = PictureSearch(lambda: examples, Path(), pixel_range=None)
    for content in contents:
        search.add(content, content_digest(content))
    return positions_in(search.sets(), [content_digest(content) for content in contents])


def rows_of(features, domain="a", group=""):
    """Return a batch whose ids are the rows' positions."""
    size = len(features)
    return Rows(
        domain=np.full(size, domain, object),
        label=np.full(size, "x", object),
        id=np.arange(size).astype(str).astype(object),
        group=np.full(size, group, object),
        features=np.asarray(features, np.float32),
    )


def in_batches(rows):
    return [rows.take(positions) for positions in np.array_split(np.arange(len(rows)), 3)]


def copied_rows(*tables, types=()):
    """Return the positions in each set of copies, among the rows of these tables."""
    rows = rows_of(np.vstack(tables))
    search = RowSearch()
    for batch in in_batches(rows):
        search.add(batch)
    return positions_in(search.sets([Column("", kind) for kind in types]), rows.digests)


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


def test_coarse_copies_are_found_in_a_large_table_that_is_read_in_parts(monkeypatch):
    monkeypatch.setattr(row_file, "VALUES_MAPPED", 100_000)
    table = np.random.default_rng(0).normal(size=(40_000, 30)).round(4)
    copies = [table[0], table[1].round(2), table[2].round(1), table[3].round(0)]
    assert copied_rows(table, copies) == [[row, 40_000 + row] for row in range(4)]


def test_the_quick_test_of_rounding_passes_every_rounded_value():
    rng = np.random.default_rng(0)
    values = rng.normal(size=5000) * 10.0 ** rng.integers(-7, 4, size=5000)
    versions = [values.round(decimals) for decimals in range(8)]
    versions += [np.char.mod(f"%.{digits}g", values).astype(float) for digits in range(2, 8)]
    for version in [*versions, values.astype(np.float16)]:
        assert rounding.could_be_rounded(np.float32(values), np.float32(version)).all()


def test_chance_repeats_are_not_copies_if_only_some_rows_can_be_rivals(monkeypatch):
    monkeypatch.setattr(rivals, "MAX_POOL_SIZE", 200)
    rng = np.random.default_rng(0)
    sites = rng.normal(size=(200, 10)).repeat(30, axis=0)
    assert copied_rows(np.column_stack([sites, rng.integers(4, size=(6000, 2))])) == []
    assert copied_rows(rng.random((6000, 30)) < 0.05) == []


def test_the_order_of_the_rows_does_not_change_which_are_copies():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(1500, 3)).round(2)
    table = np.vstack([table, table[:700], table[:50].round(1)])
    sets = copied_rows(table)
    assert 100 < len(sets) < 700, "some of the copies should be borderline"
    order = rng.permutation(len(table))
    assert sorted(sorted(order[members]) for members in copied_rows(table[order])) == sets


TYPES = ["category", "date", *["number"] * 10]


def typed_table():
    """Return rows with a category's hash, a date in hours, and numbers with gaps."""
    rng = np.random.default_rng(0)
    numbers = np.where(rng.random((400, 10)) < 0.2, np.nan, rng.normal(size=(400, 10)))
    hashes = rng.choice([5_000_017, 9_123_456, np.nan], size=400)
    return np.column_stack([hashes, 400_001 + 24 * rng.integers(999, size=400), numbers])


def test_copies_have_their_missing_values_in_the_same_places():
    table = typed_table()
    table[:3, 2] = [np.nan, np.nan, 0]
    copies = np.vstack([table[0], table[1].round(2), table[2]])
    copies[2, 2] = np.nan
    assert copied_rows(table, copies, types=TYPES) == [[0, 400], [1, 401]]


@pytest.mark.parametrize(("column", "values"), [(0, [5_000_017, 5_000_000]), (1, [400_001, 4e5])])
def test_categories_and_dates_are_never_rounded(column, values):
    table = typed_table()
    table[1] = table[0]
    table[:2, column] = values
    assert copied_rows(table) == [[0, 1]]
    assert copied_rows(table, types=TYPES) == []


def test_mostly_missing_rows_and_a_few_categories_repeat_by_chance():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(2000, 20)).round(1)
    table[:200, 2:] = np.nan
    table[:5] = np.nan
    assert copied_rows(table) == []
    hashes = rng.integers(2**24, size=8)[rng.integers(8, size=(2000, 4))]
    assert copied_rows(hashes, types=["category"] * 4) == []


def test_duplicates_are_numbered_within_their_domains_across_batches():
    index = DuplicateIndex()
    for batch in in_batches(rows_of([[1], [2], [3], [4], [2], [1]], domain=list("ababaa"))):
        index.add_rows(batch)
    assert sorted((copy.domain, copy.number) for copy in index.surplus()) == [("a", 4), ("b", 1)]


def test_a_copy_links_its_whole_group_and_other_groups_link_only_across_domains():
    table = np.random.default_rng(0).normal(size=(90, 8))
    table[89] = table[0]
    groups = np.full(90, "", object)
    groups[[0, 1, 2]] = "has a copy"
    groups[[3, 4]] = "in one domain"
    groups[[5, 60]] = "in two domains"
    rows = rows_of(table, domain=["a"] * 45 + ["b"] * 45, group=groups)
    finder = LinkFinder([Path("t.csv")], Reading())
    for batch in in_batches(rows):
        finder.add_rows(batch)
    links, _ = finder.find()
    assert [[(member.name, member.size) for member in members] for members in links] == [
        [(rows.digests[0], 1), ("has a copy", 3)],
        [("in two domains", 1), ("in two domains", 1)],
    ]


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
