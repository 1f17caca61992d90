"""Store photos as a dataset's domain is stored, and extract their features as a job does."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from dgflow.backbones.encoder import Encoder
from dgflow.core.parquet import write_parquet
from dgflow.core.store import FORMAT_VERSION
from dgflow.data.example import Example, content_digest
from dgflow.data.manifest import HashedExample, in_chunks
from dgflow.inputs.features import encode_manifest, with_identities

HEADER = {"format_version": FORMAT_VERSION}


def write_photos(contents: Iterable[bytes], folder: Path) -> list[Path]:
    """Write each photo to a file in the folder, and return the paths."""
    paths = []
    for number, content in enumerate(contents):
        path = folder / f"{number}.jpg"
        path.write_bytes(content)
        paths.append(path)
    return paths


def write_manifest(photos: Sequence[Path], manifest: Path, embed: bool) -> Path:
    """Write a manifest of the photos in its own folder, and return its path.

    With `embed` it holds the images themselves, as that of an archive or a Parquet file does.
    """

    def to_row(photo: Path) -> HashedExample:
        content = photo.read_bytes()
        example = Example("domain", "class", photo.name, content if embed else Path(photo.name))
        return HashedExample(example, content_digest(content))

    write_parquet(manifest, HEADER, in_chunks(map(to_row, photos)))
    return manifest


def extract_to_file(encoder: Encoder, manifest: Path) -> Path:
    """Write the features of a manifest's images beside it, and return the path of that file."""
    output = manifest.with_suffix(".features.parquet")
    batches = encode_manifest(encoder, manifest, manifest.parent)
    write_parquet(output, HEADER, with_identities(manifest, batches))
    return output
