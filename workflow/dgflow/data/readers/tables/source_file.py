"""Describe one of a dataset's tables or arrays, including what its file name says about it."""

import re
from dataclasses import dataclass
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.names import quoted
from dgflow.data.readers.layout import RoleValues
from dgflow.data.readers.words import common_prefix, strip_split_name

_SHARD_NAME = re.compile(
    r"""
    (part|shard|chunk|batch|data|fold)[-_.]?\d.*   # part-0
    | .*\d-of-\d.*                                 # 00000-of-00004
    | [\da-f]{32}.*                                # a random identifier
    """,
    re.IGNORECASE | re.VERBOSE,
)
# This matches ".csv", and also ".csv.gz".
_FILE_SUFFIX = re.compile(r"\.\w+(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)


class MissingDomainError(DgflowError):
    """Neither a file nor its path gives the domain of its examples."""


@dataclass(frozen=True)
class SourceFile:
    """One table or array of a dataset, with what its place among the other files says.

    Attributes
    ----------
    path : Path
        The file.
    subfolder : Path
        The file's folder, relative to the dataset's.
    path_values : dict of str to str
        The domain, label or group that all its rows have. They come from a layout, or from a
        partition folder such as `domain=north`, and override the file's own columns.
    fallback_domain : str
        The domain that the file is named after, or "". It is used if nothing else gives one.
    label_file : Path or None
        The `.npy` file that holds the labels, if they are kept apart from the features.
    """

    path: Path
    subfolder: Path
    path_values: RoleValues
    fallback_domain: str
    label_file: Path | None = None

    @property
    def has_domain(self) -> bool:
        """Return whether the file's path gives a domain, so that its rows need not."""
        return bool(self.fallback_domain) or "domain" in self.path_values


def infer_domains_from_paths(paths: list[str]) -> list[str]:
    """Return the domain that each file is named after, or "" for all if the names give none.

    The domain is the part of the path that tells the files apart, other than a split or a shard
    number. For example, "north_train_features.csv" and "south_features.csv" give "north" and
    "south".
    """
    no_domains = [""] * len(paths)
    split_paths = []
    for path in paths:
        parts = _FILE_SUFFIX.sub("", path).split("/")
        split_paths.append([strip_split_name(part) for part in parts])
    depths = {len(parts) for parts in split_paths}
    if len(depths) != 1:
        return no_domains

    names_by_level = zip(*split_paths, strict=True)
    varying_levels = [names for names in names_by_level if _could_be_domains(names)]
    if not varying_levels:
        return no_domains
    # If a deeper level divides the files further, it is unclear which level is the domain.
    distinct_combinations = set(zip(*varying_levels, strict=True))
    if len(distinct_combinations) != len(set(varying_levels[0])):
        return no_domains

    domains = _strip_common_ending(varying_levels[0])
    # A name such as "year=2020" is a partition by some other column.
    if any(not domain or "=" in domain for domain in domains):
        return no_domains
    # Features are often saved under a name such as "X_north".
    return [re.sub(r"^[xX]_", "", domain) for domain in domains]


def _could_be_domains(names: tuple[str, ...]) -> bool:
    """Return whether the names at one level of the paths differ, and are not all shards."""
    are_shards = all(name == "" or _SHARD_NAME.fullmatch(name) for name in names)
    return len(set(names)) > 1 and not are_shards


def _strip_common_ending(names: tuple[str, ...]) -> list[str]:
    """Remove the words that all the names end with, but never a name's first word."""
    word_lists = [name.split("_") for name in names]
    reversed_endings = [list(reversed(words[1:])) for words in word_lists]
    n_common = len(common_prefix(reversed_endings))
    return ["_".join(words[: len(words) - n_common]) for words in word_lists]


def suggest_layout_for_file(path: str) -> str:
    """Return the `layout` setting that makes this file's folder, or else the file, a domain."""
    suffix_match = _FILE_SUFFIX.search(path)
    suffix = suffix_match[0] if suffix_match else ""
    n_folders = path.count("/")
    if n_folders == 0:
        pattern = "{domain}" + suffix
    else:
        outer_folders = "*/" * (n_folders - 1)
        pattern = outer_folders + "{domain}/*" + suffix
    return f"`layout: {quoted(pattern)}`"
