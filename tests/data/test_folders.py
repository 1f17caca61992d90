"""Folders, archives and images as they really come."""

import os
import tarfile
import unicodedata
import zipfile

import numpy as np
import pytest
from PIL import ExifTags, Image

from dgflow.core.errors import DgflowError
from dgflow.core.names import slug
from dgflow.data import images
from dgflow.data.readers import archive
from helpers import (
    config_for,
    contents,
    encoded,
    image_files,
    listing,
    packed,
    picture,
    run_here,
    write_files,
)  # fmt: skip

FILES = image_files(each=3)
CLEAN = sorted((*name.split("/")[:2], content) for name, content in FILES.items())
LITTER = {
    "a/.ipynb_checkpoints/x.png": FILES["a/cat/0.png"],
    "__MACOSX/a/cat/._0.png": b"fork",
    "a/cat/._0.png": b"fork",
    "a/cat/Thumbs.db": b"cache",
    "a/cat/notes.txt": b"text",
    "a/preview.png": FILES["a/cat/0.png"],
    "README.md": b"text",
}
LAYOUTS = {
    "clean": FILES,
    "littered": FILES | LITTER,
    "wrapped": {f"outer/v1.0/{name}": c for name, c in (FILES | LITTER).items()}
    | {"logo.png": b""},
    "upper-case suffixes": {name.replace(".png", ".PNG"): c for name, c in FILES.items()},
}


@pytest.mark.parametrize("container", ["folder", "data.zip", "data.tar.gz"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_untidy_layouts_read_like_a_clean_one(project, layout, container):
    if container == "folder":
        write_files(project / container, LAYOUTS[layout])
        (project / container / "a" / "empty class").mkdir(parents=True)
    else:
        (project / container).write_bytes(packed(LAYOUTS[layout], container))
    assert contents(project / container) == CLEAN


def test_links_are_followed_but_not_in_circles(project):
    write_files(project / "store", FILES)
    (project / "data").mkdir()
    for domain in "abc":
        (project / "data" / domain).symlink_to(project / "store" / domain)
    (project / "store/a/cat/up").symlink_to(project / "store" / "a")
    assert contents(project / "data") == CLEAN


def test_accents_are_one_name_in_either_unicode_form(project):
    renamed = {
        name.replace("cat", unicodedata.normalize("NFD" if name[0] == "a" else "NFC", "café")): c
        for name, c in FILES.items()
    }
    assert {label for _, label, _ in contents(write_files(project, renamed))} == {"café", "dog"}


def test_a_file_name_that_is_not_utf_8_is_read(project):
    write_files(project / "data", FILES | {os.fsdecode(b"a/cat/caf\xe9.png"): FILES["b/cat/0.png"]})
    run_here(config_for("data"), "linear_runs")
    assert len(listing("linear_runs")) == 9


def test_classes_that_differ_in_case_are_refused_until_renamed(project):
    write_files(project, {name.replace("b/dog", "b/Dog"): c for name, c in FILES.items()})
    with pytest.raises(DgflowError, match=r"'Dog' and 'dog' differ only in case.*rename"):
        contents(project, judged=True)
    assert contents(project, rename={"Dog": "dog"}) == CLEAN


def test_a_folder_of_classes_alone_is_explained(project):
    with pytest.raises(DgflowError, match=r"no examples.*domain/class/image"):
        contents(write_files(project, FILES) / "a", judged=True)


def test_slugs_are_safe_and_distinct():
    names = [
        "a b",
        "a_b",
        "a.b",
        "a/b",
        "é",
        "e",
        "東京",
        "北京",
        "-15",
        "15",
        "..",
        "$(x)",
        "x" * 300,
    ]
    slugs = [slug(name) for name in names]
    assert len(set(slugs)) == len(names) and slug("art_painting") == "art_painting"
    assert all(slug(made) == made for made in slugs)


@pytest.mark.parametrize("name", ["../out.png", "/tmp/out.png", "a/../../out.png", "..\\out.png"])
@pytest.mark.parametrize("container", ["data.zip", "data.tar.gz"])
def test_a_member_that_points_outside_is_refused(project, name, container):
    (project / container).write_bytes(packed(FILES | {name: b"x"}, container))
    with pytest.raises(DgflowError, match="outside the archive"):
        contents(project / container)


def test_a_link_in_a_tar_is_refused(project):
    with tarfile.open(project / "data.tar", "w") as tar:
        link = tarfile.TarInfo("a/cat/0.png")
        link.type, link.linkname = tarfile.SYMTYPE, "../../../secret"
        tar.addfile(link)
    with pytest.raises(DgflowError, match="is a link"):
        contents(project / "data.tar")


@pytest.mark.parametrize("container", ["data.zip", "data.tar.gz", "data.tar"])
@pytest.mark.parametrize("kept", [0, 1024, 2100])
def test_a_cut_archive_is_refused(project, container, kept):
    (project / container).write_bytes(packed(FILES, container)[:kept])
    with pytest.raises(DgflowError, match="damaged"):
        contents(project / container)


def test_limits_are_enforced_before_unpacking(project, monkeypatch):
    monkeypatch.setattr(archive, "UNPACKED_BYTES", 1000)
    monkeypatch.setattr(zipfile.ZipFile, "read", lambda *_: pytest.fail("unpacked"))
    (project / "data.zip").write_bytes(packed(FILES, "data.zip"))
    with pytest.raises(DgflowError, match=r"too large.*limit"):
        contents(project / "data.zip")
    with pytest.raises(images.UnreadableImage, match=r"20000 × 20000 pixels is over the limit"):
        images.decode(b"P5 20000 20000 255\n")


def test_every_mode_decodes_to_the_same_picture():
    levels = np.tile(np.arange(0, 256, 17, dtype=np.uint8), (4, 1))
    grey = Image.fromarray(levels)
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    forms = [
        *(encoded(grey.convert(mode)) for mode in ("L", "LA", "P", "RGB", "RGBA")),
        encoded(grey.convert("CMYK"), "TIFF"),
        encoded(Image.fromarray(levels.astype(np.uint16) * 257)),
        encoded(Image.fromarray(levels.astype(np.float32) / 255), "TIFF"),
        *(encoded(grey.rotate(90, expand=True), kind, exif=turned) for kind in ("PNG", "TIFF")),
    ]
    for content in forms:
        assert np.array_equal(images.decode(content).convert("L"), levels)
        assert images.read_image_header(content, upright=True).size == (16, 4)
    assert images.decode(encoded(Image.new("RGBA", (1, 1)))).getpixel((0, 0)) == (255, 255, 255)


def test_bad_images_are_named_skipped_or_salvaged(project):
    whole = encoded(picture(np.random.default_rng(0), size=(64, 64)), "JPEG")
    bad = {"a/cat/cut.jpg": whole[: len(whole) // 2], "a/dog/text.jpg": b"no image"}
    write_files(project / "data", image_files() | bad)
    with pytest.raises(DgflowError, match=r"(?s)cut.jpg: .*truncated.*text.jpg.*bad_images: skip"):
        run_here(config_for("data"), "features")
    assert not list(project.glob("results/manifests/toy/*"))
    for policy, actions in (("skip", ["skipped"] * 2), ("salvage", ["salvaged", "skipped"])):
        run_here(config_for({"path": "data", "bad_images": policy}), "data_problems", "linear_runs")
        problems = listing("data_problems")
        assert problems.Kind.tolist() == actions and "a/cat/cut.jpg" in problems.Detail[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(20))
def test_a_corrupted_image_decodes_or_is_called_unreadable(seed):
    rng = np.random.default_rng(seed)
    for kind in ("PNG", "JPEG", "GIF", "TIFF", "WEBP"):
        content = np.frombuffer(encoded(picture(rng), kind), np.uint8).copy()
        content[rng.integers(len(content), size=3)] = rng.integers(256, size=3)
        try:
            assert images.decode(content.tobytes()).mode in ("L", "RGB")
        except images.UnreadableImage as fault:
            assert str(fault)
