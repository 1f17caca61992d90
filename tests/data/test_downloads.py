"""Downloads from a server on loopback, of small archives in each benchmark's real layout."""

import gzip
import hashlib
import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from dgflow.cli.init import init
from dgflow.core.errors import DgflowError
from dgflow.data.example import Reading
from dgflow.data.fetch.source import RemoteFile
from dgflow.data.readers import mnist
from dgflow.data.readers.camera_traps import ARCHIVE_NAMES
from dgflow.data.survey import DomainSummary, Survey, count_mismatches
from dgflow.pipeline.config import load_config
from helpers import (
    config_for,
    encoded,
    experiment,
    hub_parquet,
    image_files,
    listing,
    packed,
    plan_of,
    run_here,
    run_what_is_outdated,
    stale,
    write_config,
    write_files,
)

CATALOGUE = load_config().datasets


def small(name):
    entry = CATALOGUE[name]
    classes = [f"c{index}" for index in range(entry.classes)]
    return image_files(entry.domains, classes, each=1, kind="JPEG")


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def camera_traps():
    """Ten frames at each location, one with two animals; and two that do not belong."""
    classes = [
        "bird",
        "bobcat",
        "cat",
        "coyote",
        "dog",
        "empty",
        "opossum",
        "rabbit",
        "raccoon",
        "squirrel",
        "deer",
    ]
    frames = [(place, kind) for place in (38, 43, 46, 100) for kind in range(9)] + [
        (7, 0),
        (38, 10),
    ]
    listing = {
        "categories": [{"id": 30 + index, "name": name} for index, name in enumerate(classes)],
        "images": [
            {"id": f"i{i}", "file_name": f"i{i}.jpg", "location": place, "seq_id": f"s{i // 2}"}
            for i, (place, _) in enumerate(frames)
        ],
    }
    labels = [(i, kind) for i, (_, kind) in enumerate(frames)] + [(i, 9) for i in (0, 9, 18, 27)]
    notes = [{"image_id": f"i{i}", "category_id": 30 + kind} for i, kind in labels]
    splits = {"train": notes[::2] + notes[:2], "cis_val": notes[1::2]}
    annotations = {
        f"{split}_annotations.json": json.dumps(listing | {"annotations": own}).encode()
        for split, own in splits.items()
    }
    pictures = dict(
        zip(
            (f"i{i}.jpg" for i in range(len(frames))),
            small("terra_incognita").values(),
            strict=False,
        )
    )
    return [
        under("eccv_18_all_images_sm", pictures),
        under("eccv_18_annotation_files", annotations),
    ]


def idx_files(count=60):
    pixels = np.random.default_rng(0).bytes(count * 784)
    halves = [bytes(16) + pixels[: count * 392], bytes(16) + pixels[count * 392 :]]
    labels = bytes(8) + bytes(index % 10 for index in range(count // 2))
    return [gzip.compress(part) for part in (halves[0], labels, halves[1], labels)]


PUBLISHED = {
    ("rotated_mnist", 0): idx_files,
    ("pacs", 0): lambda: [hub_parquet(small("pacs"))],
    ("pacs", 1): lambda: [
        under("Homework3-PACS-d586/PACS", small("pacs")) | {"Homework3-PACS-d586/docs/x/y.png": b""}
    ],
    ("pacs", 2): lambda: [under("kfold", small("pacs"))],
    ("vlcs", 0): lambda: [under("VLCS", small("vlcs"))],
    ("office_home", 1): lambda: [
        under("OfficeHomeDataset_10072016", small("office_home") | {"ImageInfo.csv": b""})
    ],
    ("sviro", 0): lambda: [under("SVIRO_DOMAINBED", small("sviro"))],
    ("terra_incognita", 0): camera_traps,
}


def served_source(server, name, index):
    """The catalogue's source, with its addresses and checksums replaced by the server's."""
    source = CATALOGUE[name].sources[index].model_dump()
    for file, content in zip(source["files"], PUBLISHED[name, index](), strict=True):
        server.files[file["name"]] = body = (
            packed(content, file["name"]) if isinstance(content, dict) else content
        )
        checksum = hashlib.md5(body).hexdigest() if file["md5"] or file["sha256"] else None
        file |= {
            "urls": [f"{server.url}/gone", f"{server.url}/{file['name']}"],
            "md5": checksum,
            "sha256": None,
            "size": None,
        }
    return source


def benchmark(name, **entry):
    counts = dict.fromkeys(CATALOGUE[name].domains, CATALOGUE[name].classes)
    return {
        "datasets": {name: {"domains": counts} | entry},
        "experiments": [experiment("linear", [name])],
    }


def assert_complete(name, plan):
    tables = [pq.read_table(file) for file in plan.targets["features"]]
    assert [len(table) for table in tables] == [CATALOGUE[name].classes] * len(
        CATALOGUE[name].domains
    )
    assert (
        len({label for table in tables for label in table["label"].to_pylist()})
        == CATALOGUE[name].classes
    )


@pytest.mark.parametrize(("name", "index"), PUBLISHED)
def test_each_published_layout_is_downloaded_and_then_needs_no_network(server, name, index):
    config = benchmark(name, sources=[served_source(server, name, index)])
    assert_complete(name, run_here(config, "features"))
    server.ranges.clear()
    run_here(config, "downloads")
    receipt = json.loads(Path(f"results/downloads/{name}.json").read_text())
    assert not server.ranges and receipt["verified"] == (
        (name, index) not in [("sviro", 0), ("pacs", 1)]
    )


def test_a_download_of_ones_own_with_copies_stops_with_advice_that_works(server):
    files = image_files()
    files["b/cat/again.png"] = files["a/cat/0.png"]
    server.files["mine.zip"] = packed(files, "mine.zip")
    source = {"files": [{"name": "mine.zip", "urls": [f"{server.url}/mine.zip"]}]}
    entry = {"domains": dict.fromkeys("abc"), "sources": [source]}
    with pytest.raises(DgflowError, match=r"`path: data/toy/mine.zip`.*`duplicates: allow`"):
        run_here(config_for(entry), "downloads")
    run_here(config_for(entry | {"duplicates": "allow"}), "downloads")
    plan = run_here(config_for(entry | {"path": "data/toy/mine.zip"}), "features")
    assert plan.units[0].inputs.contents("toy").survey.links


def test_unnamed_shards_are_listed_from_the_hub(server):
    files, tree = list(small("office_home").items()), []
    for index, half in enumerate((files[:130], files[130:])):
        name = f"train-0000{index}-of-00002.parquet"
        server.files[name] = body = hub_parquet(dict(half))
        stored = {"oid": hashlib.sha256(body).hexdigest(), "size": len(body), "pointerSize": 1}
        tree.append(
            {"type": "file", "path": f"data/{name}", "size": len(body), "oid": "0", "lfs": stored}
        )
    server.files["data"] = json.dumps(tree).encode()
    config = benchmark("office_home", sources=[CATALOGUE["office_home"].sources[0].model_dump()])
    assert_complete("office_home", run_here(config, "features"))


def test_sources_are_tried_in_order_and_every_failure_is_told(server):
    sources = [served_source(server, "pacs", index) for index in range(3)]
    shard, github = (source["files"][0]["name"] for source in sources[:2])
    server.files[shard] = b"PAR1"
    server.files[github] = packed(dict(list(small("pacs").items())[1:]), github)
    drive = server.files.pop("PACS.zip")
    with pytest.raises(DgflowError) as raised:
        run_here(benchmark("pacs", sources=sources), "downloads")
    for told in (
        "checksum is",
        "has 6 examples, and should have 7",
        "PACS.zip: http",
        "PACS.zip yourself into data/pacs",
    ):
        assert told in str(raised.value)
    assert not Path("results/downloads/pacs.json").exists()
    Path("data/pacs/PACS.zip").write_bytes(drive)
    assert_complete("pacs", run_here(benchmark("pacs", sources=sources), "features"))


def test_a_file_with_the_right_checksum_is_kept_whatever_its_counts(server):
    config = benchmark("vlcs", sources=[served_source(server, "vlcs", 0)])
    config["datasets"]["vlcs"]["domains"]["SUN09"] = 6
    run_here(config, "data_problems")
    said = " ".join(listing("data_problems").query("Kind == 'warning'").Detail)
    assert "checksum is right, but domain 'SUN09' has 5 examples, and should have 6" in said


def test_a_downloads_duplicates_are_reported_and_can_be_dropped(server):
    files = image_files(each=3)
    server.files["d.zip"] = packed(files | {"b/cat/copy.png": files["a/cat/0.png"]}, "d.zip")
    source = {"files": [{"name": "d.zip", "urls": [f"{server.url}/d.zip"]}]}
    entry = {"domains": dict.fromkeys("abc"), "sources": [source]}
    run_here(config_for(entry | {"duplicates": "allow"}), "data_problems")
    assert "2 examples are identical across domains" in listing("data_problems").Detail[0]
    run_here(config_for(entry | {"duplicates": "drop"}), "data_problems")
    assert listing("data_problems").Detail[1:].tolist() == [
        "dropped as a duplicate: b/cat/copy.png"
    ]


def test_a_wrong_file_of_the_users_is_named_and_kept(server):
    write_files(Path("data/vlcs"), {"VLCS.tar.gz": b"mine"})
    with pytest.raises(DgflowError, match=r"VLCS\.tar\.gz .*md5 checksum"):
        run_here(benchmark("vlcs", sources=[served_source(server, "vlcs", 0)]), "downloads")
    assert Path("data/vlcs/VLCS.tar.gz").read_bytes() == b"mine"


@pytest.mark.parametrize("name", [name for name in CATALOGUE if CATALOGUE[name].folder])
def test_domainbeds_data_folder_serves_every_benchmark(project, name):
    raw = {
        f"MNIST/MNIST/raw/{file}": gzip.decompress(c)
        for file, c in zip(mnist.IDX_NAMES, idx_files(), strict=True)
    }
    own = {} if name == "rotated_mnist" else under(CATALOGUE[name].folder, small(name))
    write_files(project / "domainbed", raw | own)
    plan = run_here(benchmark(name, path="domainbed"), "features")
    assert_complete(name, plan)
    assert not plan.targets["downloads"]


def test_camera_traps_can_keep_bursts_together(project):
    write_files(
        project / "copy",
        {
            name: packed(files, name)
            for name, files in zip(ARCHIVE_NAMES, camera_traps(), strict=True)
        },
    )
    plan = run_here(
        benchmark("terra_incognita", path="copy", columns={"group": "seq_id"}), "features"
    )
    assert pq.read_table(plan.targets["features"][0])["group"].to_pylist()[:3] == ["s0"] * 3


@pytest.mark.parametrize(
    ("sizes", "is_published"),
    [
        ((9767, 4020, 6122, 4879), True),
        ((6000, 6000, 6000, 6330), True),
        ((6000, 6000, 6000, 6331), False),
        ((6000, 6000, 12330), False),
    ],
)
def test_both_copies_of_terra_incognita_are_the_benchmark(project, sizes, is_published):
    init(preset=None, data=None, slurm=False, settings={})
    reading = Reading.of(load_config().datasets["terra_incognita"].runtime().reading)
    domains = zip(reading.domains, sizes, strict=False)
    survey = Survey(domains={name: DomainSummary({"cat": size}) for name, size in domains})
    assert reading.published_totals == [24_788, 24_330]
    assert (count_mismatches(survey, reading) == []) == is_published


def test_the_log_and_the_report_name_the_copy_even_of_an_earlier_download(server, capsys):
    sizes = dict.fromkeys(CATALOGUE["terra_incognita"].domains, 11)
    entry = {"domains": sizes, "sources": [served_source(server, "terra_incognita", 0)]}
    run_here(benchmark("terra_incognita", **entry, other_totals=[]), "data_problems")
    assert "should have 11" in " ".join(listing("data_problems").Detail)

    config = benchmark("terra_incognita", **entry, other_totals=[40])
    write_config(Path(), config)
    assert run_what_is_outdated("data_problems") == {"presentation"}
    note = "this is the copy with 40 examples, not the one with 44"
    details = listing("data_problems").Detail
    assert details[0] == note and "should have" not in " ".join(details)

    run_here(config, "features")
    assert note in capsys.readouterr().out
    assert json.loads(Path("results/downloads/terra_incognita.json").read_text())["warnings"] == []


def test_results_of_one_copy_are_not_taken_for_the_others(project):
    files = small("terra_incognita")
    extra = {f"{name}.png": encoded(Image.new("RGB", (8, 8))) for name in list(files)[:1]}
    write_files(project / "smaller", files)
    write_files(project / "larger", files | extra)
    smaller, larger = (
        benchmark("terra_incognita", path=path, other_totals=[41]) for path in ("smaller", "larger")
    )
    run_here(smaller, "features")
    features = "features/terra_incognita/raw/location_38.parquet"
    assert features not in stale(smaller) and features in stale(larger)
    run_here(larger, "data_problems")
    assert "with 41 examples, not the one with 40" in listing("data_problems").Detail[0]


def test_a_copy_with_other_counts_is_used_and_noted(project, real_data):
    config = {
        "datasets": {"pacs": {"path": str(real_data / "pacs_sample")}},
        "experiments": [experiment("linear", ["pacs"])],
    }
    notes = plan_of(config).jobs.by_output["results/report.html"].spec.data_notes["pacs"]
    assert "domain 'photo' has 70 examples, and should have 1,670" in " ".join(notes)


def test_the_real_mnist_archives_match_the_catalogue(real_data):
    for file in CATALOGUE["rotated_mnist"].sources[0].files:
        assert (
            RemoteFile(**file.model_dump()).find_mismatch(real_data / "mnist" / file.name) is None
        )


def test_digits_are_dealt_once_and_turned_counter_clockwise():
    pixels = np.zeros((12, 28, 28), np.uint8)
    pixels[:, 13:15, 22:24] = 255
    examples = list(mnist.rotate((pixels, np.arange(12)), Reading()))
    assert sorted(int(example.label) for example in examples) == list(range(12))
    for example in examples:
        image = np.asarray(Image.frombytes("L", (28, 28), example.content[-784:]), float)
        row, column = ((axis * image).sum() / image.sum() - 13.5 for axis in np.indices((28, 28)))
        assert np.degrees(np.arctan2(-row, column)) == pytest.approx(int(example.domain), abs=1)
