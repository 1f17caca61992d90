"""Builds TerraIncognita from the Caltech Camera Traps archives."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from dgflow.data.example import Example, Reading
from dgflow.data.readers.archive import members

ARCHIVE_NAMES = ("eccv_18_all_images_sm.tar.gz", "eccv_18_annotations.tar.gz")
CLASSES = {
    "bird", "bobcat", "cat", "coyote", "dog", "empty", "opossum", "rabbit", "raccoon", "squirrel",
}  # fmt: skip


def read_camera_traps(images: Path, annotations: Path, reading: Reading) -> Iterator[Example]:
    """A frame counts once for each of its classes. `columns: {group: seq_id}` groups bursts."""
    uses: dict[str, set[tuple[str, str, str]]] = defaultdict(set)
    for parts, load in members(annotations):
        if not parts[-1].endswith("_annotations.json"):
            continue
        listing = json.loads(load())
        classes = {category["id"]: category["name"] for category in listing["categories"]}
        frames = {frame["id"]: frame for frame in listing["images"]}
        for annotation in listing["annotations"]:
            frame, label = frames[annotation["image_id"]], classes[annotation["category_id"]]
            domain = reading.known_domain(f"location_{frame['location']}")
            if domain and label in CLASSES and reading.wants(domain, reading.name(label)):
                group = str(frame.get(reading.columns.get("group"), ""))
                uses[frame["file_name"]].add((domain, label, group))
    for parts, load in members(images):
        if parts[-1] in uses:
            content = load()
            for domain, label, group in sorted(uses[parts[-1]]):
                name = f"{domain}/{label}/{parts[-1]}"
                yield Example(domain, reading.name(label), name, content, group)
