"""Bring the project's data frame and config in line with a call from Python.

In a notebook one changes the frame or an argument and runs the cell again, so these files have to
follow the call. Three rules keep that safe:

- Only files that dgflow wrote are replaced, and a config only while nobody has edited it.
- If the call turns out to be wrong, the files are put back.
- The results of the earlier data are copied to `EARLIER_FOLDER`.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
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


def plan_comparison(comparison: Comparison, frame_draft: Path | None) -> Plan:
    """Store the caller's frame if there is one, renew the config if it must be, and plan."""
    has_new_frame = frame_draft is not None and _is_new_frame(frame_draft)
    outdated = [FRAME_FILE] if has_new_frame else []
    if _needs_new_config(comparison, frame_draft):
        outdated.append(CONFIG_FILE)
    replaces_data = any(file.exists() for file in outdated) and REPORT.exists()

    with _setting_aside(outdated) as old_files:
        if frame_draft and has_new_frame:
            with atomic(FRAME_FILE) as file:
                shutil.move(frame_draft, file)
        plan = comparison.plan()
        if CONFIG_FILE in outdated:
            _write_own_config("dgflow.compare", CONFIG_FILE.read_text(encoding="utf-8"))
        if replaces_data:
            folder = _keep_earlier_results(old_files)
            print(f"\nThe data or its settings have changed. The earlier results are in {folder}.")
    return plan


def may_save_config() -> bool:
    """Return whether the dict of `dgflow.run` may become the project's config.yaml."""
    return not CONFIG_FILE.exists() or _is_own_config("dgflow.run")


def plan_and_save_config(text: str, snakemake: SnakemakeCall) -> Plan:
    """Make this text the project's config if it can be planned, and return the plan."""
    with _setting_aside([CONFIG_FILE]):
        _write_own_config("dgflow.run", text)
        return build_plan(snakemake.load_config())


def _is_new_frame(draft: Path) -> bool:
    """Return whether the project lacks this frame. Refuse to replace a file of the user's."""
    if not FRAME_FILE.exists():
        return True
    if not frames.is_stored_frame(FRAME_FILE):
        raise DgflowError(
            f"the data frame would be stored as {FRAME_FILE.absolute()}, but a file that dgflow "
            "did not write is there. Move it away, or pass another `folder`."
        )
    return not frames.are_equal(draft, FRAME_FILE)


def _needs_new_config(comparison: Comparison, frame_draft: Path | None) -> bool:
    """Return whether the config is missing, or is dgflow's own and no longer suits the call."""
    if not CONFIG_FILE.exists():
        return True
    if not _is_own_config("dgflow.compare"):
        return False
    entries = comparison.snakemake.load_config().datasets.values()
    old = next((entry for entry in entries if has_path(entry, comparison.path)), None)
    # A call that does not even name its columns leaves all settings to the config.
    if old is None or (old.columns and not comparison.settings):
        return False

    new = make_dataset_entry(Path(str(old.path)), comparison.settings, comparison.wording)
    if REPORT.exists():
        _require_same_question(old, new)
    if frame_draft and FRAME_FILE.exists():
        return new != old or not frames.have_same_columns(frame_draft, FRAME_FILE)
    return new != old


def _require_same_question(old: DatasetEntry, new: DatasetEntry) -> None:
    """Refuse another label or domain, whose results would take the place of finished ones."""
    for role in ("label", "domain"):
        old_name = old.columns.get(role, role)
        new_name = new.columns.get(role, role)
        if old_name != new_name:
            raise DgflowError(
                f"{Path.cwd()} holds a comparison whose {role} is '{old_name}' and not "
                f"'{new_name}', and is left as it is. Pass another `folder`."
            )


def _write_own_config(writer: str, text: str) -> None:
    write_text(CONFIG_FILE, f"{_signature(writer, text)}\n{text}")


def _is_own_config(writer: str) -> bool:
    """Return whether this function wrote the config, and nobody has edited it since."""
    content = CONFIG_FILE.read_text(encoding="utf-8", errors="replace")
    first_line, _, text = content.partition("\n")
    return first_line == _signature(writer, text)


def _signature(writer: str, text: str) -> str:
    checksum = digest(text)[:CHECKSUM_LENGTH]
    return f"# {writer} wrote this file, and may replace it until you edit it. ({checksum})"


@contextmanager
def _setting_aside(files: list[Path]) -> Iterator[dict[Path, Path]]:
    """Move files out of the way, yield where they are, and put them back if the block fails."""
    old_files = {}
    for file in files:
        if file.exists():
            old_files[file] = file.replace(file.with_name(f".{file.name}.old"))
    try:
        yield old_files
    except BaseException:
        for file in files:
            file.unlink(missing_ok=True)
        for file, old_file in old_files.items():
            old_file.replace(file)
        raise
    for old_file in old_files.values():
        old_file.unlink()


def _keep_earlier_results(old_files: dict[Path, Path]) -> Path:
    """Copy the finished results, their config and a replaced frame to a new folder."""
    folders = (EARLIER_FOLDER / str(number) for number in count(1))
    folder = next(folder for folder in folders if not folder.exists())
    folder.mkdir(parents=True)
    for name, file in ({CONFIG_FILE: CONFIG_FILE, REPORT: REPORT} | old_files).items():
        shutil.copy(file, folder / name.name)
    for results in filter(Path.exists, KEPT_FOLDERS):
        shutil.copytree(results, folder / results.name)
    return folder
