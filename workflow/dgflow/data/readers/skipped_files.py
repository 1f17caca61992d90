"""Count the files that a reader skips, and tell the user when examples may have been lost."""

from collections import Counter
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple

from dgflow.core.names import join_names
from dgflow.data.example import Reading
from dgflow.data.images import REMEDIES, is_image

# Any number of documents, scripts and annotations may lie beside the examples.
HARMLESS_ENDINGS = (
    ".txt",
    ".md",
    ".json",
    ".jsonl",
    ".xml",
    ".csv",
    ".tsv",
    ".yaml",
    ".yml",
    ".html",
    ".log",
    ".py",
    ".ipynb",
    ".sh",
    ".xmp",
    ".aae",
    ".md5",
    ".lst",
    ".names",
    ".xlsx",
    "license",
    "readme",
)
# Skipping more than this share of the files stops a run.
LARGE_SHARE = 0.1
# Skipping fewer files than this never stops a run.
MIN_FILES_TO_STOP = 5


class _SkippedFile(NamedTuple):
    """A skipped file, with a reason such as "not an image"."""

    path: str
    reason: str


class SkippedFiles:
    """A tally of the files that a reader uses and skips.

    Call `use` or `skip` for each file in sorted order, and then `report`. A skipped file is
    called lost if it may have been an example, which `is_example` judges from its name.
    """

    def __init__(self, reading: Reading, is_example: Callable[[str], bool] = is_image) -> None:
        self._is_example = is_example
        self._reading = reading
        self._used_per_top_folder: Counter[str] = Counter()
        self._lost_per_top_folder: Counter[str] = Counter()
        self._lost_per_suffix: Counter[str] = Counter()
        self._first_loss = ""
        self._last_used_stem = ""
        # Whether a skipped file is lost depends on the next file too, so it waits here.
        self._pending: _SkippedFile | None = None

    def use(self, path: str) -> None:
        """Record that a file is read."""
        self._used_per_top_folder[_top_folder(path)] += 1
        self._last_used_stem = _without_suffix(path)
        self._resolve_pending()

    def skip(self, path: str, reason: str) -> None:
        """Record that a file is not read, for a reason such as "not an image"."""
        self._resolve_pending()
        file = _SkippedFile(path, reason)
        may_be_example = self._is_example(PurePosixPath(path).name)
        if path.casefold().endswith(HARMLESS_ENDINGS) and not may_be_example:
            self._note_harmless(file)
        else:
            self._pending = file

    def report(self) -> None:
        """Record the lost files as a note, a warning or a problem, by how many there are."""
        self._resolve_pending()
        reading = self._reading
        n_lost = self._lost_per_top_folder.total()
        n_used = self._used_per_top_folder.total()
        n_files = n_lost + n_used
        suffixes = [suffix for suffix, _ in self._lost_per_suffix.most_common()]
        if n_lost == 0:
            return
        if n_used == 0 and all(self._is_example(suffix) for suffix in suffixes):
            return  # The later message that no example was found is more helpful.

        message = (
            f"{n_lost:,} of {n_files:,} files ({join_names(suffixes)}) are skipped. For example, "
            f"{self._first_loss}"
        )
        lost_folders = self._wholly_lost_folders()
        if lost_folders:
            message += f". This leaves nothing of {join_names(lost_folders)}"
        remedies = [REMEDIES[suffix] for suffix in suffixes if suffix in REMEDIES]
        remedy = " ".join(dict.fromkeys(remedies))

        is_large_share = n_lost >= MIN_FILES_TO_STOP and n_lost > LARGE_SHARE * n_files
        # A small share of the examples may still be all of a class, or all from one camera.
        example_suffixes = filter(self._is_example, suffixes)
        n_examples = sum(self._lost_per_suffix[suffix] for suffix in example_suffixes)
        loses_examples = n_examples >= MIN_FILES_TO_STOP or bool(remedy)
        # A benchmark is checked against its published counts, whatever else its archive holds.
        if (lost_folders or is_large_share or loses_examples) and not reading.is_benchmark:
            if not remedy and n_examples:
                remedy = reading.layout_hint()
            reading.add_overridable_error("passed_over", message, remedy)
        elif n_lost >= MIN_FILES_TO_STOP or remedy:
            reading.warnings.add(message, remedy)
        else:
            reading.notes.add(message)

    def _wholly_lost_folders(self) -> list[str]:
        """Return the top folders of which no file was read. Each may be a whole domain."""
        return [
            folder
            for folder, n_lost in self._lost_per_top_folder.items()
            if folder and n_lost >= MIN_FILES_TO_STOP and folder not in self._used_per_top_folder
        ]

    def _resolve_pending(self) -> None:
        """Count the waiting file as lost, unless an example has the same name but for its suffix.

        Such a file is another copy of the example, like a raw photo beside its JPEG.
        """
        file = self._pending
        if file is None:
            return
        self._pending = None
        if _without_suffix(file.path) == self._last_used_stem:
            self._note_harmless(file)
            return

        suffix = PurePosixPath(file.path).suffix.casefold() or "no suffix"
        self._lost_per_suffix[suffix] += 1
        self._lost_per_top_folder[_top_folder(file.path)] += 1
        if not self._first_loss:
            self._first_loss = f"{file.path} is {file.reason}"

    def _note_harmless(self, file: _SkippedFile) -> None:
        self._reading.notes.add(f"skipped {file.path}, which is {file.reason}", topic=file.reason)


def _top_folder(path: str) -> str:
    """Return the first folder of a path, or "" if it has none."""
    return path.partition("/")[0] if "/" in path else ""


def _without_suffix(path: str) -> str:
    return path.rpartition(".")[0] or path
