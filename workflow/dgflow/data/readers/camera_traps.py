"""Build the TerraIncognita benchmark from the Caltech Camera Traps archives."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dgflow.data.example import Example, Reading
from dgflow.data.readers.archive import walk_archive

ARCHIVE_NAMES = ("eccv_18_all_images_sm.tar.gz", "eccv_18_annotations.tar.gz")
CLASSES = {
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
}


class _Sighting(NamedTuple):
    """One annotation of a frame: the camera's location, the animal's class and the group."""

    domain: str
    label: str
    group: str


def read_camera_traps(
    image_archive: Path, annotation_archive: Path, reading: Reading
) -> Iterator[Example]:
    """Yield the frames from the benchmark's locations, once for each class that a frame shows.

    The setting `columns: {group: seq_id}` makes each burst of frames a group.
    """
    sightings_by_file = _read_sightings(annotation_archive, reading)
    for parts, load in walk_archive(image_archive):
        file_name = parts[-1]
        if file_name not in sightings_by_file:
            continue
        content = load()
        for domain, label, group in sorted(sightings_by_file[file_name]):
            example_id = f"{domain}/{label}/{file_name}"
            yield Example(domain, reading.name(label), example_id, content, group)


def _read_sightings(annotation_archive: Path, reading: Reading) -> dict[str, set[_Sighting]]:
    """Return the sightings that belong to the benchmark, keyed by their frame's file name."""
    group_field = reading.columns.get("group")
    sightings_by_file = defaultdict(set)
    for parts, load in walk_archive(annotation_archive):
        if not parts[-1].endswith("_annotations.json"):
            continue
        document = json.loads(load())
        class_names = {category["id"]: category["name"] for category in document["categories"]}
        frames = {frame["id"]: frame for frame in document["images"]}
        for annotation in document["annotations"]:
            frame = frames[annotation["image_id"]]
            label = class_names[annotation["category_id"]]
            domain = reading.known_domain(f"location_{frame['location']}")
            if domain and label in CLASSES and reading.wants(domain, reading.name(label)):
                group = str(frame.get(group_field, ""))
                sightings_by_file[frame["file_name"]].add(_Sighting(domain, label, group))
    return sightings_by_file
