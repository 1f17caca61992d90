"""Downloads a benchmark, and writes a receipt that names its files."""

from pathlib import Path

from dgflow.core.digest import file_digest
from dgflow.core.names import slug
from dgflow.core.progress import terminal
from dgflow.core.store import write_json
from dgflow.data.fetch.download import obtain
from dgflow.stages.task import Task


def run(task: Task) -> None:
    settings, name = task.settings, task.settings["dataset"]
    folder = Path(task.site["data_dir"], slug(name)).expanduser()
    files, verified = obtain(
        name, settings["sources"], folder, settings["reading"], settings["classes"]
    )
    if not verified:
        terminal.write(
            f"dgflow: the files of '{name}' are unverified, as no checksum is known for them. "
            f"Their hashes are recorded in {task.output}."
        )
    listed = [{"name": file.name, "sha256": file_digest(file)} for file in files]
    write_json(task.output, task.header("download", files=listed, verified=verified))
