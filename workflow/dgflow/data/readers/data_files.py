"""Reads tables and arrays: one file, shards, partitions, or a file for each domain."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from dgflow.core.errors import DgflowError
from dgflow.core.names import quoted
from dgflow.data.example import Example, Reading
from dgflow.data.readers.arrays import ARRAY_SUFFIXES, read_arrays
from dgflow.data.readers.columns import column_key
from dgflow.data.readers.labelled_table import read_table
from dgflow.data.readers.layout import Layout
from dgflow.data.readers.layout_hints import layout_hint
from dgflow.data.readers.passed_over import PassedOver
from dgflow.data.readers.source_file import SourceFile
from dgflow.data.readers.table_file import COLUMNAR_SUFFIXES, is_table
from dgflow.data.readers.tree import PATHS_SAMPLED, Names, joined, names_in
from dgflow.data.readers.words import common_start, without_split

LABEL_WORDS = {"y", "label", "labels", "target", "targets"}
FEATURE_WORDS = {"x", "features", "feats", "embeddings", "data"}
_DOCUMENT = re.compile(
    r"(readme|license|licence|notes|requirements|classes)\b.*\.txt", re.IGNORECASE
)
_SHARD = re.compile(
    r"(?i)((part|shard|chunk|batch|data|fold)[-_.]?\d.*|.*\d+-of-\d+.*|[\da-f]{32}.*)?"
)
_SUFFIX = re.compile(r"\.\w+(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)


def is_data_file(name: str) -> bool:
    return is_table(name) or name.casefold().endswith(ARRAY_SUFFIXES)


def read_data_files(files: Sequence[Path], folder: Path, reading: Reading) -> Iterator[Example]:
    """A layout that ends as such a file does picks the files; any other is for their images."""
    layout = Layout(reading.layout) if reading.layout else None
    are_arrays = not any(is_table(file.name) for file in files)
    picks = layout if layout and (is_data_file(layout.pattern) or are_arrays) else None
    paths = {file: joined(file.relative_to(folder).parts) for file in files}
    labels = _label_files(paths)
    paths = {file: path for file, path in paths.items() if file not in labels.values()}
    stated = _picked(paths, picks, reading) if picks else _found(paths, reading)
    step = 1 + len(paths) // PATHS_SAMPLED
    reading.layout_hint = lambda: layout_hint(list(paths.values())[::step]) * (len(paths) > 1)
    named, seen = _domains_by_name([paths[file] for file in stated]), Counter[str]()
    for (file, own), name in zip(stated.items(), named, strict=True):
        source = SourceFile(
            file, file.parent.relative_to(folder), own, name, seen, labels.get(file)
        )
        try:
            if is_table(file.name):
                yield from read_table(source, None if picks else layout, reading)
            else:
                yield from read_arrays(source, reading)
        except DgflowError as error:
            if len(stated) == 1 or source.knows_domain or "'domain'" not in str(error):
                raise
            hint = reading.layout_hint() or f"Set `layout`, as in {_by_file(paths[file])}."
            raise DgflowError(f"{error} Or do the files' names give the domains? {hint}") from error


def _by_file(path: str) -> str:
    suffix = _SUFFIX.search(path)
    above = "*/" * (path.count("/") - 1)
    return quoted(f"{above}{{domain}}{'/*' * ('/' in path)}{suffix[0] if suffix else ''}")


def _picked(paths: dict[Path, str], layout: Layout, reading: Reading) -> dict[Path, Names]:
    found, passed = {}, PassedOver(reading)
    for file, path in paths.items():
        if (names := names_in(path, layout, reading)) is None:
            passed.skip(path, "outside the layout")
        else:
            found[file] = names
            passed.take(path)
    passed.judge()
    return found


def _found(paths: dict[Path, str], reading: Reading) -> dict[Path, Names]:
    """The files of the likeliest kind, with what folders such as `domain=north` say of them."""
    kinds = (
        [file for file in paths if file.suffix.casefold() in COLUMNAR_SUFFIXES],
        [file for file in paths if file.suffix.casefold() != ".txt"],
        [file for file in paths if len(paths) == 1 or not _DOCUMENT.fullmatch(file.name)],
    )
    files, roles = next(filter(None, kinds), []), ("domain", "label", "group")
    for other in sorted(paths.keys() - {*files}):
        is_harmless = _DOCUMENT.fullmatch(other.name)
        (reading.notes if is_harmless else reading.warnings).add(
            f"ignored, as the data are in other files: {paths[other]}", topic="other kind"
        )
    role_of = {column_key(reading.columns.get(role, role)): role for role in roles}
    found: dict[Path, Names] = {file: {} for file in files}
    for file in files:
        for key, is_partition, value in (n.partition("=") for n in paths[file].split("/")[:-1]):
            if is_partition and (role := role_of.get(column_key(key))):
                found[file][role] = unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
    return found


def _domains_by_name(paths: list[str]) -> list[str]:
    """What alone tells the files apart, splits and shards aside; else nothing for any."""
    parts = [list(map(without_split, _SUFFIX.sub("", path).split("/"))) for path in paths]
    if len({len(each) for each in parts}) == 1:
        levels = [
            level for level in zip(*parts, strict=True) if not all(map(_SHARD.fullmatch, level))
        ]
        telling = [level for level in levels if len(set(level)) > 1]
        if telling and len(set(zip(*telling, strict=True))) == len(set(telling[0])):
            words = [name.split("_") for name in telling[0]]
            ending = len(common_start(each[:0:-1] for each in words))
            names = ["_".join(each[: len(each) - ending]) for each in words]
            if all(names) and not any("=" in name for name in names):
                return [re.sub(r"(?i)^x_", "", name) for name in names]
    return [""] * len(paths)


def _label_files(paths: dict[Path, str]) -> dict[Path, Path]:
    """For each `.npy` of features, the one of labels that has the same name otherwise."""
    words = {
        file: re.split(r"[\W_]+", path.casefold())
        for file, path in paths.items()
        if file.suffix.casefold() == ".npy"
    }
    labels = {
        tuple(word for word in own if word not in LABEL_WORDS | FEATURE_WORDS): file
        for file, own in words.items()
        if LABEL_WORDS.intersection(own)
    }
    found = {
        file: labels.get(tuple(w for w in own if w not in FEATURE_WORDS)) or labels.get(("npy",))
        for file, own in words.items()
        if not LABEL_WORDS.intersection(own)
    }
    return {file: partner for file, partner in found.items() if partner}
