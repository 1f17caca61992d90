"""Save and restore the checkpoint from which an interrupted fine-tuning trial continues."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from dgflow.core.files import atomic
from dgflow.core.typed_json import encode
from dgflow.migrate.checkpoints import upgrade_checkpoint
from dgflow.networks.history import History
from dgflow.networks.jobs import Scores
from dgflow.training.state import load_plain
from dgflow.training.trial import Trial


@dataclass(frozen=True)
class ResumeFile:
    """This is the file that holds one trial's latest training state and its history so far."""

    path: Path
    key: str
    """This is the job's key. A checkpoint of other code, settings, data or precision is ignored."""

    def save(self, trial: Trial, history: History) -> None:
        """Write the checkpoint as plain values and tensors, which can be loaded safely."""
        plain_history = vars(history) | {"checkpoints": encode(history.checkpoints)}
        del plain_history["spec"]
        checkpoint = {"key": self.key, "trial": trial.snapshot(), "history": plain_history}
        with atomic(self.path) as draft, draft.open("wb") as file:
            torch.save(checkpoint, file)

    def fits(self) -> bool:
        """Return whether there is an undamaged checkpoint with this key."""
        return self._load() is not None

    def restore(self, trial: Trial, history: History) -> int:
        """Load the checkpoint into `trial` and `history`, and return the next step to train.

        The step is 0 if there is no usable checkpoint.
        """
        if not self.path.exists():
            return 0
        checkpoint = self._load()
        if checkpoint is None:
            print(f"Starting over: {self.path} is damaged, or from other settings")
            return 0

        trial.restore(checkpoint["trial"])
        saved_history = checkpoint["history"]
        for name, value in saved_history.items():
            if name in vars(history):
                setattr(history, name, value)
        history.checkpoints = [Scores(**scores) for scores in saved_history["checkpoints"]]

        # The log starts empty at each attempt, so the earlier lines are printed again.
        for index in range(len(history.checkpoints)):
            history.log(index)
        last_step = history.checkpoints[-1].step
        print(f"Resuming after step {last_step}")
        return last_step + 1

    def _load(self) -> dict[str, Any] | None:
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
