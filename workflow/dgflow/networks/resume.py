"""The checkpoint from which a killed trial goes on."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from dgflow.core.files import atomic
from dgflow.core.typed_json import encode
from dgflow.networks.history import History
from dgflow.networks.jobs import Scores
from dgflow.training.state import load_plain
from dgflow.training.trial import Trial


@dataclass(frozen=True)
class ResumeFile:
    path: Path
    key: str
    """The job's key: a checkpoint of other code, settings, data or precision is not used."""
    earlier_key: str | None = None

    def save(self, trial: Trial, history: History) -> None:
        plain = vars(history) | {"checkpoints": encode(history.checkpoints)}
        del plain["spec"]
        with atomic(self.path) as draft, draft.open("wb") as file:
            torch.save({"key": self.key, "trial": trial.snapshot(), "history": plain}, file)

    def fits(self) -> bool:
        return self._saved() is not None

    def restore(self, trial: Trial, history: History) -> int:
        """Returns the step to go on from."""
        if not self.path.exists():
            return 0
        if (saved := self._saved()) is None:
            print(f"Starting over: {self.path} is damaged, or from other settings")
            return 0
        trial.restore(saved["trial"])
        vars(history).update({k: v for k, v in saved["history"].items() if k in vars(history)})
        history.checkpoints = [Scores(**scores) for scores in saved["history"]["checkpoints"]]
        # The log starts empty at each attempt.
        for index in range(len(history.checkpoints)):
            history.log(index)
        print(f"Resuming after step {history.checkpoints[-1].step}")
        return history.checkpoints[-1].step + 1

    def _saved(self) -> dict[str, Any] | None:
        saved = load_plain(self.path) if self._is_whole() else {}
        return saved if saved.get("key", "") in (self.key, self.earlier_key) else None

    def _is_whole(self) -> bool:
        # torch.load does not check the archive's checksums.
        try:
            with zipfile.ZipFile(self.path) as archive:
                return archive.testzip() is None
        except (zipfile.BadZipFile, OSError, EOFError):
            return False
