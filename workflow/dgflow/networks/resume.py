"""Keep a sweep's progress, in memory and in the file from which an interrupted job continues."""

import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch

from dgflow.core.files import atomic
from dgflow.core.typed_json import encode
from dgflow.jobs.context import JobContext
from dgflow.jobs.resuming import resume_path
from dgflow.migrate.checkpoints import upgrade_checkpoint
from dgflow.networks.history import History
from dgflow.networks.jobs import Scores, Training
from dgflow.networks.targets import Target
from dgflow.training.state import load_plain


@dataclass(frozen=True)
class SavedTrial:
    """A copy of one trial between two steps, which later training does not change.

    Attributes
    ----------
    next_step : int
        The first step that it has not taken.
    history : History
    snapshot : dict or None
        Its weights and other state, on the CPU. This is None once it has finished or been stopped.
    """

    next_step: int
    history: History
    snapshot: dict[str, Any] | None


@dataclass
class Progress:
    """How far a sweep has come.

    Attributes
    ----------
    trials : dict
        The latest copy of each trial, by its number. A trial that has none starts at step 0.
    finished_rounds : int
        The number of rounds of successive halving that are over.
    """

    trials: dict[int, SavedTrial] = field(default_factory=dict)
    finished_rounds: int = 0

    def next_step(self, number: int) -> int:
        """Return the step from which a trial continues."""
        return self.trials[number].next_step if number in self.trials else 0


@dataclass(frozen=True)
class ResumeFile:
    """This is the file that holds the progress of a job that trains networks."""

    path: Path
    key: str
    """This is the job's key. A checkpoint of other code, settings, data or precision is ignored."""

    @classmethod
    def of(cls, context: JobContext, precision: str) -> Self:
        """Return the file of a job that computes in this precision."""
        return cls(resume_path(context.output), context.key(precision))

    def save(self, progress: Progress) -> None:
        """Write the progress as plain values and tensors, which can be loaded safely."""
        trials = []
        for saved in progress.trials.values():
            history = vars(saved.history) | {"checkpoints": encode(saved.history.checkpoints)}
            del history["spec"]
            trials.append(vars(saved) | {"history": history})
        checkpoint = vars(progress) | {"key": self.key, "trials": trials}
        with atomic(self.path) as draft, draft.open("wb") as file:
            torch.save(checkpoint, file)

    def fits(self) -> bool:
        """Return whether there is an undamaged checkpoint with this key."""
        return self._read() is not None

    def load(self, spec: Training, target: Target) -> Progress:
        """Return the saved progress, which is empty if there is no usable checkpoint."""
        if not self.path.exists():
            return Progress()
        checkpoint = self._read()
        if checkpoint is None:
            print(f"Starting over: {self.path} is damaged, or was saved with other settings")
            return Progress()

        progress = Progress(finished_rounds=checkpoint["finished_rounds"])
        for saved in checkpoint["trials"]:
            history = _rebuild_history(saved["history"], spec)
            next_step = saved["next_step"]
            progress.trials[history.trial] = SavedTrial(next_step, history, saved["snapshot"])
            # The log starts empty at each attempt, so the earlier lines are printed again.
            for index in range(len(history.checkpoints)):
                history.log(index, target)
            if saved["snapshot"] is not None:
                print(f"Resuming after step {next_step - 1} of trial {history.trial}")
        return progress

    def _read(self) -> dict[str, Any] | None:
        if not self._is_intact():
            return None
        checkpoint = upgrade_checkpoint(load_plain(self.path), self.key)
        return checkpoint if checkpoint.get("key") == self.key else None

    def _is_intact(self) -> bool:
        # torch.load does not check the archive's checksums.
        try:
            with zipfile.ZipFile(self.path) as archive:
                return archive.testzip() is None
        except (zipfile.BadZipFile, OSError, EOFError):
            return False


def interrupted_precision(context: JobContext) -> str | None:
    """Return the precision that an interrupted job began in, if the config leaves it to `auto`.

    The job continues in that precision, even on other hardware.
    """
    if context.request.precision == "auto":
        for precision in ("float32", "bfloat16"):
            if ResumeFile.of(context, precision).fits():
                return precision
    return None


def _rebuild_history(attributes: dict[str, Any], spec: Training) -> History:
    history = History(attributes["trial"], attributes["hyperparameters"], spec)
    for name, value in attributes.items():
        if name in vars(history):
            setattr(history, name, value)
    history.checkpoints = [Scores(**scores) for scores in attributes["checkpoints"]]
    return history
