"""Choose which of a folder's tables and arrays hold the examples, and report the others."""

import glob
import re
from pathlib import Path

from dgflow.core.text import DECOMPRESSORS, format_suffix
from dgflow.data.example import Reading
from dgflow.data.messages import list_setting
from dgflow.data.readers.formats import COLUMNAR_SUFFIXES, is_table

# A folder often holds the same data in several formats. Those of the lowest rank are read, and a
# `.txt` file comes last because it is often a document.
FORMAT_RANKS = {
    **dict.fromkeys([".parquet", ".arrow"], 0),
    **dict.fromkeys([".csv", ".tsv", ".jsonl", ".xlsx", ".npz", ".npy", ".mat"], 1),
    ".txt": 3,
}
RANK_OF_OTHER_FORMATS = 2
# A file with one of these suffixes may hold data, but cannot be read.
UNREADABLE_SUFFIXES = {".xls", ".ods", ".dat", ".pkl", ".pt", ".h5", ".rds"}
# These words in the name of a file of arrays say what it holds.
LABEL_WORDS = {"y", "label", "labels", "target", "targets"}
FEATURE_WORDS = {"x", "features", "feats", "embeddings", "data"}

_DOCUMENT_NAME = re.compile(
    r"(readme|license|licence|notes|requirements|classes)\b.*\.txt", re.IGNORECASE
)


def is_document(file: Path) -> bool:
    """Return whether a file is named like a document, such as "README.txt"."""
    return _DOCUMENT_NAME.fullmatch(file.name) is not None


def select_by_format(relative_paths: dict[Path, str], reading: Reading) -> list[Path]:
    """Return the files whose format is likeliest to hold the data, and report the others."""
    ranks = {
        file: FORMAT_RANKS.get(format_suffix(file), RANK_OF_OTHER_FORMATS)
        for file in relative_paths
        if len(relative_paths) == 1 or not is_document(file)
    }
    best_rank = min(ranks.values(), default=0)
    selected = [file for file, rank in ranks.items() if rank == best_rank]
    # A table is often published in several formats, such as Stata's and SPSS's, or CSV and Excel.
    first_by_name: dict[Path, Path] = {}
    for file in sorted(selected):
        name = _stem(file) if is_table(file.name) else file.name
        first_by_name.setdefault(file.parent / name, file)
    first_files = set(first_by_name.values())
    selected = [file for file in selected if file in first_files]

    stems = {_stem(file) for file in selected} | {file.name.partition(".")[0] for file in selected}
    for file in sorted(set(relative_paths) - set(selected)):
        if is_document(file) or _stem(file) in stems:
            reading.notes.add(
                f"skipped {relative_paths[file]}, because the data is in other files",
                topic="other kind",
            )
        else:
            _report_passed_over(file, reading)
    return selected


def _stem(file: Path) -> str:
    """Return a file's name without the suffixes of its format and its compression."""
    is_compressed = file.suffix.casefold() in DECOMPRESSORS
    return Path(file.stem).stem if is_compressed else file.stem


def pair_label_files(relative_paths: dict[Path, str]) -> dict[Path, Path]:
    """Return the `.npy` file of labels for each `.npy` or `.npz` file of features that has one.

    Two files are a pair if their paths are the same apart from words such as "X" and "labels", as
    "north_X.npy" and "north_labels.npy" are. A plain "y.npy" serves any file without a partner.
    """
    label_file_by_key = {}
    key_by_feature_file = {}
    for file, path in relative_paths.items():
        *words, suffix = re.split(r"[\W_]+", path.casefold())
        key = tuple(word for word in words if word not in LABEL_WORDS | FEATURE_WORDS)
        if suffix == "npy" and LABEL_WORDS.intersection(words):
            label_file_by_key[key] = file
        elif suffix in ("npy", "npz"):
            key_by_feature_file[file] = key

    shared_label_file = label_file_by_key.get(())
    pairs = {}
    for feature_file, key in key_by_feature_file.items():
        label_file = label_file_by_key.get(key, shared_label_file)
        if label_file is not None:
            pairs[feature_file] = label_file
    return pairs


def report_unread_neighbours(read_files: set[Path], reading: Reading) -> None:
    """Report data in other formats beside files that are each a domain, as it may be one too."""
    folders = {
        file.parent for file in read_files if file.suffix.casefold() not in COLUMNAR_SUFFIXES
    }
    for folder in sorted(folders):
        for file in sorted(folder.glob("[!.]*")):
            may_hold_data = file.suffix.casefold() in UNREADABLE_SUFFIXES
            if may_hold_data and not reading.ignores_file([file.name]):
                _report_passed_over(file, reading)


def _report_passed_over(file: Path, reading: Reading) -> None:
    """Report a file that may hold examples, but whose format is not that of the files read."""
    to_ignore = list_setting("ignore_files", reading.ignore_files, [glob.escape(file.name)])
    reading.add_overridable_error(
        "passed_over",
        f"{file.name} is skipped, because the other data files have another format",
        f"Save it in the same format as the other files, or set {to_ignore} if it holds no "
        "examples.",
        topic="other file",
    )
