"""Checks one domain's examples, and writes its manifest."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from dgflow.core.errors import DgflowError
from dgflow.core.names import slug
from dgflow.core.parquet import write_parquet
from dgflow.core.store import read_json
from dgflow.data.example import Reading
from dgflow.data.manifest import Screening, in_chunks
from dgflow.data.readers import base_folder, locate, read_examples
from dgflow.stages.task import Task


def run(task: Task) -> None:
    settings = task.settings
    reading = Reading.of(settings["reading"], only_domain=settings["domain"])
    files = _files(task, reading)
    screening = Screening(base_folder(files), settings["bad_images"])

    def chunks() -> Iterator[pa.Table]:
        yield from in_chunks(screening.passed(read_examples(files, reading)))
        _require_sound(task, reading, screening)

    def totals() -> dict[str, object]:
        return {"mended": screening.mended, "seconds": round(task.seconds, 2)}

    verified = all(read_json(receipt)["verified"] for receipt in task.inputs)
    write_parquet(task.output, task.header("manifest", verified=verified), chunks(), totals)


def _files(task: Task, reading: Reading) -> list[Path]:
    dataset = task.settings["dataset"]
    if path := task.location("datasets", dataset):
        return locate(path, reading)
    folder = Path(task.site["data_dir"], slug(dataset)).expanduser()
    files = [folder / file["name"] for path in task.inputs for file in read_json(path)["files"]]
    if gone := [file for file in files if not file.is_file()]:
        raise DgflowError(
            f"{gone[0]} is gone. Put it back, or delete {task.inputs[0]} to download it again."
        )
    return files


def _require_sound(task: Task, reading: Reading, screening: Screening) -> None:
    dataset, domain = task.settings["dataset"], task.settings["domain"]
    reading.raise_problems(f"dataset '{dataset}'")
    if screening.refused.kept:
        raise DgflowError(
            "\n  ".join([f"'{dataset}' has unreadable images:", *screening.refused.lines(20)])
            + "\nReplace them, or give the dataset `bad_images: skip` (or `salvage`)."
        )
    if task.settings["fingerprint"] not in (None, f"{screening.summary.fingerprint:x}"):
        raise DgflowError(f"'{dataset}' changed during this run. Run again.")
    if screening.summary.size == sum(entry["action"] == "skipped" for entry in screening.mended):
        raise DgflowError(f"domain '{domain}' of '{dataset}' has no readable example.")
