"""Say where and how often a long job saves its progress, so that it can continue if it is stopped.

On a cluster, a job that reaches its time limit is submitted again for as long as each attempt
changes its resume file. Work of any length is thus done in parts that fit under the limit.
"""

import os
import time
from pathlib import Path

SAVE_INTERVAL_VARIABLE = "DGFLOW_SAVE_SECONDS"
"""This variable shortens the interval between saves, for a job with a short time limit."""
DEFAULT_SAVE_SECONDS = 600


def resume_path(output: Path) -> Path:
    """Return the file or folder in which the job that makes `output` saves its progress.

    It is not a declared output, because Snakemake deletes those when a job fails.
    """
    return output.with_suffix(".resume")


def second_stage_path(resume_file: Path) -> Path:
    """Return the file in which a job that has two stages saves the progress of the second."""
    return resume_file.with_suffix(".second_stage.resume")


class SaveTimer:
    """A timer that tells a job when it is time to save its progress again."""

    def __init__(self) -> None:
        self._interval = float(os.environ.get(SAVE_INTERVAL_VARIABLE, DEFAULT_SAVE_SECONDS))
        self._last_save = time.monotonic()

    def is_due(self) -> bool:
        """Return whether the interval has passed since the job began or last saved."""
        return time.monotonic() - self._last_save >= self._interval

    def restart(self) -> None:
        """Note that the job has just saved its progress."""
        self._last_save = time.monotonic()
