"""What the names of a dataset's tables and arrays say: their domains, and which hold labels."""

import re
from pathlib import Path

from dgflow.core.names import quoted
from dgflow.data.readers.words import common_start, without_split

LABEL_WORDS = {"y", "label", "labels", "target", "targets"}
FEATURE_WORDS = {"x", "features", "feats", "embeddings", "data"}
_SHARD = re.compile(r"(?i)|(part|shard|chunk|batch|data|fold)[-_.]?\d.*|.*\d-of-\d.*|[\da-f]{32}.*")
_SUFFIX = re.compile(r"(?i)\.\w+(\.(gz|bz2|xz|zip))?$")


def domains_by_name(paths: list[str]) -> list[str]:
    """What alone tells the files apart, splits and shards aside; else nothing for any."""
    parts = [list(map(without_split, _SUFFIX.sub("", path).split("/"))) for path in paths]
    levels = zip(*parts, strict=True) if len(set(map(len, parts))) == 1 else ()
    telling = [
        each for each in levels if len(set(each)) > 1 and not all(map(_SHARD.fullmatch, each))
    ]
    if telling and len(set(zip(*telling, strict=True))) == len(set(telling[0])):
        words = [name.split("_") for name in telling[0]]
        ending = len(common_start(each[:0:-1] for each in words))
        names = ["_".join(each[: len(each) - ending]) for each in words]
        if all(name and "=" not in name for name in names):
            return [re.sub(r"(?i)^x_", "", name) for name in names]
    return [""] * len(paths)


def layout_by_file(path: str) -> str:
    """The setting that makes this file, or else its folder, a domain."""
    suffix, above = _SUFFIX.search(path), "*/" * (path.count("/") - 1)
    pattern = f"{above}{{domain}}{'/*' * ('/' in path)}{suffix[0] if suffix else ''}"
    return f"`layout: {quoted(pattern)}`"


def label_files(paths: dict[Path, str]) -> dict[Path, Path]:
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
