"""`dgflow compare`: from a dataset's files to the recommendation."""

import re
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from dgflow.cli.dataset_flags import Settings, entry_for
from dgflow.cli.init import CONFIG, config_for
from dgflow.cli.run import snakemake_command
from dgflow.core.errors import DgflowError
from dgflow.core.files import write_text
from dgflow.inputs.settings import DatasetEntry
from dgflow.pipeline.config import experiments_of, load_config
from dgflow.studies.shared.jobs import WriteReport

COMPARISON = """\
experiments:
  - {{study: compare, {on}}}

studies:
  compare:
    methods: [linear, ERM, CORAL] # or any other algorithm, or your own
    metric: accuracy # or balanced_accuracy, macro_f1, worst_class, auroc
    splits: auto # or leave_one_out, single_source, {{folds: 5}}, or a list of your own
"""


def compare(path: Path, settings: Settings, arguments: Sequence[str]) -> int:
    if Path.cwd().is_relative_to(path.resolve()):
        raise DgflowError(f"results would be written among the data in {path}. Run this elsewhere.")
    if not CONFIG.exists():
        write_text(CONFIG, config_for(path, settings, COMPARISON))
        print(f"Wrote {CONFIG}. To change the comparison, edit it and run this again.", flush=True)
    elif not (entries := _compared(path)):
        raise DgflowError(
            f"{CONFIG} has no `compare` experiment on {path}, and is left as it is. "
            "Add one there, or run this in another folder."
        )
    elif all(entry_for(path, settings, entry) != entry for entry in entries):
        raise DgflowError(
            f"{CONFIG} reads {path} with other settings than these flags, and is left as it is. "
            "Change them there."
        )
    began, (report, summary) = time.time(), map(Path, WriteReport.OUTPUTS)
    with subprocess.Popen(snakemake_command(arguments)) as snakemake:
        # Ctrl-C reaches Snakemake too, which needs time to stop its jobs.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: snakemake.terminate())
    # A run that makes the report prints this itself, and any run removes one that is outdated.
    is_dry = any(re.fullmatch(r"-[a-zA-Z]*n[a-zA-Z]*|--dry.*", word) for word in arguments)
    if (
        not (snakemake.returncode or is_dry)
        and summary.exists()
        and summary.stat().st_mtime < began
    ):
        print(f"\n{summary.read_text(encoding='utf-8')}Report: {report}")
    return snakemake.returncode


def _compared(path: Path) -> list[DatasetEntry]:
    config = load_config()
    compared = (each for each in experiments_of(config).values() if each.study == "compare")
    entries = (config.datasets[name] for each in compared for name in each.datasets)  # type: ignore[attr-defined]
    return [e for e in entries if (own := e.runtime().path) and own.resolve() == path.resolve()]
