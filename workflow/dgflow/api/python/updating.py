"""Bring the project's data frame and config in line with a call from Python.

In a notebook one changes the frame or an argument and runs the cell again, so these files have to
follow the call. Three rules keep that safe:

- Only files that dgflow wrote are replaced, and a config only while nobody has edited it.
- If the call turns out to be wrong, the files are put back.
- The results of the earlier data are copied to `EARLIER_FOLDER`.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from dgflow.api.comparison import Comparison
from dgflow.api.comparison_config import has_path
from dgflow.api.dataset import make_dataset_entry
from dgflow.api.project import CONFIG_FILE
from dgflow.api.python import frames
from dgflow.api.python.frames import FRAME_FILE
from dgflow.api.snakemake_call import SnakemakeCall
from dgflow.core.digest import digest
from dgflow.core.errors import DgflowError
from dgflow.core.files import atomic, write_text
from dgflow.inputs.settings import DatasetEntry
from dgflow.pipeline.plan import Plan, build_plan
from dgflow.studies.shared.jobs import WriteReport

EARLIER_FOLDER = Path("results/earlier")
REPORT = Path(WriteReport.OUTPUTS[0])
KEPT_FOLDERS = [Path("results/tables"), Path("results/figures"), Path("results/models")]
CHECKSUM_LENGTH = 12
COMPARE = "dgflow.compare"
RUN = "dgflow.run"
"""The first line of a config says which of these two functions wrote it."""


def plan_comparison(comparison: Comparison, frame_draft: Path | None) -> Plan:
    """Store the caller's frame if there is one, renew the config if it must be, and plan."""
    has_new_frame = frame_draft is not None and _is_new_frame(frame_draft)
    has_config = CONFIG_FILE.exists()
    old_entry = _find_replaceable_entry(comparison)
    has_new_settings = _has_new_settings(comparison, old_entry) if old_entry else not has_config

    with ExitStack() as changes:
        # These are the earlier results' files, by their names in the project.
        old_files = {file: file for file in (CONFIG_FILE, REPORT) if file.exists()}
        if frame_draft and has_new_frame:
            old_files |= changes.enter_context(_setting_aside(FRAME_FILE))
            with atomic(FRAME_FILE) as file:
                shutil.move(frame_draft, file)

        writes_config = not has_config or (old_entry and not _is_config_of(comparison))
        if writes_config:
            old_files |= changes.enter_context(_setting_aside(CONFIG_FILE))
        plan = comparison.plan()
        if writes_config:
            _write_own_config(COMPARE, CONFIG_FILE.read_text(encoding="utf-8"))

        if REPORT.exists() and (has_new_frame or has_new_settings):
            folder = _keep_earlier_results(old_files)
            print(f"\nThe data or its settings have changed. The earlier results are in {folder}.")
    return plan


def has_users_config() -> bool:
    """Return whether the project has a config that someone else wrote or edited."""
    return CONFIG_FILE.exists() and not (_is_own_config(COMPARE) or _is_own_config(RUN))


def may_save_config() -> bool:
    """Return whether the dict of `dgflow.run` may become the project's config.yaml."""
    return not CONFIG_FILE.exists() or _is_own_config(RUN)


def plan_and_save_config(text: str, snakemake: SnakemakeCall) -> Plan:
    """Make this text the project's config if it can be planned, and return the plan."""
    with _setting_aside(CONFIG_FILE):
        _write_own_config(RUN, text)
        return build_plan(snakemake.load_config())


def _is_new_frame(draft: Path) -> bool:
    """Return whether the project lacks this frame. Refuse to replace a file of the user's."""
    if not FRAME_FILE.exists():
        return True
    if not frames.is_stored_frame(FRAME_FILE):
        raise DgflowError(
            f"dgflow needs to save the data frame as {FRAME_FILE.absolute()}, but a file that "
            "dgflow did not write is already there. Move that file, or pass another `folder`."
        )
    return not frames.are_equal(draft, FRAME_FILE)


def _find_replaceable_entry(comparison: Comparison) -> DatasetEntry | None:
    """Return the dataset's entry in the config, if this call may write that config again."""
    if not CONFIG_FILE.exists() or not _is_own_config(COMPARE):
        return None
    entries = comparison.snakemake.load_config().datasets.values()
    entry = next((entry for entry in entries if has_path(entry, comparison.path)), None)
    # A call that does not even name its columns leaves all settings to the config.
    if entry and entry.columns and not comparison.settings:
        return None
    return entry


def _has_new_settings(comparison: Comparison, old: DatasetEntry) -> bool:
    """Return whether a call reads the dataset in another way than this entry does."""
    new = make_dataset_entry(Path(str(old.path)), comparison.settings, comparison.wording)
    if REPORT.exists():
        _require_same_question(old, new)
    return new != old


def _is_config_of(comparison: Comparison) -> bool:
    """Return whether the config is the one that this call would write in an empty folder."""
    text, _ = comparison.render_config()
    return CONFIG_FILE.read_text(encoding="utf-8") == _signed(COMPARE, text)


def _require_same_question(old: DatasetEntry, new: DatasetEntry) -> None:
    """Refuse another label or domain, whose results would take the place of finished ones."""
    for role in ("label", "domain"):
        old_name = old.columns.get(role, role)
        new_name = new.columns.get(role, role)
        if old_name != new_name:
            raise DgflowError(
                f"{Path.cwd()} already holds a comparison whose {role} is '{old_name}', not "
                f"'{new_name}'. Pass another `folder`, so that its results are not replaced."
            )


def _write_own_config(writer: str, text: str) -> None:
    write_text(CONFIG_FILE, _signed(writer, text))


def _is_own_config(writer: str) -> bool:
    """Return whether this function wrote the config, and nobody has edited it since."""
    content = CONFIG_FILE.read_text(encoding="utf-8", errors="replace")
    _, _, text = content.partition("\n")
    return content == _signed(writer, text)


def _signed(writer: str, text: str) -> str:
    """Return a config's text below a comment with its checksum, which shows any later edit."""
    checksum = digest(text)[:CHECKSUM_LENGTH]
    comment = f"# {writer} wrote this file, and may replace it until you edit it. ({checksum})"
    return f"{comment}\n{text}"


@contextmanager
def _setting_aside(file: Path) -> Iterator[dict[Path, Path]]:
    """Move a file out of the way, and put it back if the block fails.

    This yields a dict from the file to its temporary place, which is empty if there was no file.
    """
    old_file = file.replace(file.with_name(f".{file.name}.old")) if file.exists() else None
    try:
        yield {file: old_file} if old_file else {}
    except BaseException:
        file.unlink(missing_ok=True)
        if old_file:
            old_file.replace(file)
        raise
    if old_file:
        old_file.unlink()


def _keep_earlier_results(old_files: dict[Path, Path]) -> Path:
    """Copy the finished results, their config and a replaced frame to a new folder."""
    folders = (EARLIER_FOLDER / str(number) for number in count(1))
    folder = next(folder for folder in folders if not folder.exists())
    folder.mkdir(parents=True)
    for name, file in old_files.items():
        shutil.copy(file, folder / name.name)
    for results in filter(Path.exists, KEPT_FOLDERS):
        shutil.copytree(results, folder / results.name)
    return folder
