"""Reading domain/class/image from paths, whether in a folder or in an archive."""

from collections.abc import Iterable
from dataclasses import dataclass

from dgflow.core.names import tidy
from dgflow.data.example import Reading

Parts = tuple[str, ...]

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
SYSTEM_NAMES = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
SPLIT_NAMES = {"train", "test", "val", "valid", "validation", "crossval", "full"}


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.casefold() in SYSTEM_NAMES


def is_image(name: str) -> bool:
    return name.casefold().endswith(IMAGE_SUFFIXES)


def find_wrapper(files: Iterable[Parts], reading: Reading) -> Parts:
    """The folders, if any, that stand above the domains."""
    images = (parts for parts in files if is_image(parts[-1]) and len(parts) >= 3)
    if reading.domains:
        for parts in images:
            for depth, name in enumerate(parts[:-2]):
                if reading.known_domain(name):
                    return parts[:depth]
        return ()
    shared: Parts | None = None
    depths: dict[int, int] = {}
    for parts in images:
        depths[len(parts)] = depths.get(len(parts), 0) + 1
        shared = parts if shared is None else shared
        while parts[: len(shared)] != shared:
            shared = shared[:-1]
    return shared[: max(depths, key=lambda depth: depths[depth]) - 3] if shared else ()


@dataclass(frozen=True)
class Place:
    domain: str
    label: str
    id: str


def place_of(parts: Parts, wrapper: Parts, reading: Reading) -> Place | None:
    """Where a file stands in the dataset; None, with a note, if it is no example."""
    inner = parts[len(wrapper) :] if parts[: len(wrapper)] == wrapper else ()
    shown = printable("/".join(parts))
    if not is_image(parts[-1]):
        reading.notes.add(f"ignored, not an image: {shown}")
        return None
    if len(inner) < 3 or (reading.domains and not reading.known_domain(inner[0])):
        reading.notes.add(f"ignored, not inside a domain's class folder: {shown}")
        return None
    if len(inner) > 3:
        for depth, name in enumerate(inner[:2], start=1):
            if name.casefold() in SPLIT_NAMES:
                reading.problems.add(
                    f"'{'/'.join(inner[:depth])}' looks like a split folder, where "
                    "domain/class/image is expected. Merge the splits, or list the images "
                    "in a table of path, domain and label."
                )
                return None
        reading.notes.add(f"subfolders of {printable('/'.join(inner[:2]))} count as that class")
    domain, label = printable(inner[0]), printable(inner[1])
    return Place(reading.domain(domain), reading.name(label), tidy(printable("/".join(inner))))


def printable(name: str) -> str:
    """Escapes the bytes of a file name that are not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
