"""`dgflow.load`: a model's file, for use from Python."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.data.readers.in_memory import read_in_memory
from dgflow.data.readers.unlabelled import read_unlabelled
from dgflow.jobs.record import read_header
from dgflow.models.labelling import Scorer

if TYPE_CHECKING:
    import pandas as pd

AnyPath = str | os.PathLike[str]


def load(path: AnyPath, *, device: str = "cpu", weights: AnyPath | None = None) -> "Model":
    """Opens a file of results/models.

    `device` is "cpu" or "cuda". `weights` is the backbone's own file, if the model does not hold
    it and it has moved.
    """
    if device not in ("cpu", "cuda"):
        raise DgflowError(f"the device must be 'cpu' or 'cuda', not {device!r}.")

    def checked_device() -> str:
        from dgflow.jobs.device import available_device

        return available_device(device, "device='cuda' was asked for").type

    own = Path(weights).expanduser() if weights else None
    return Model(Scorer(Path(path).expanduser(), own, checked_device))


class Model:
    """Takes a path (image, folder, table or .npz), a data frame, an array, a PIL image, or a list.

    An example that cannot be read gets a warning. It keeps its place, with the label "" and NaN
    for probabilities, unless it was found in a folder.

    Attributes
    ----------
    classes_ : the names of the classes, in the order of the probabilities.
    header_ : what the file says of itself, as a dict.
    """

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self.classes_ = scorer, np.array(scorer.saved.classes)
        self.header_ = read_header(scorer.saved.path)

    def predict(self, inputs: Any) -> NDArray[np.str_]:
        return self._labels(self._scored(inputs)[1])

    def predict_proba(self, inputs: Any) -> NDArray[np.float64]:
        """Of shape (examples, classes), calibrated for a new domain."""
        self._scorer.require_calibration()
        return self._scorer.probabilities(self._scored(inputs)[1])

    def predict_frame(self, inputs: Any) -> "pd.DataFrame":
        """The columns of `dgflow predict`, with any probabilities. `id` says which row is which."""
        import pandas as pd

        ids, scores = self._scored(inputs)
        columns = {"id": ids, "label": self._labels(scores), "score": scores.max(axis=1)}
        if self._scorer.saved.calibration:
            names = (f"p_{name}" for name in self.classes_)
            columns |= zip(names, self._scorer.probabilities(scores).T, strict=True)
        return pd.DataFrame(columns)

    def __repr__(self) -> str:
        saved = self._scorer.saved
        what = f"{saved.method} on {saved.backbone.name}, {len(saved.classes)} classes"
        return f"<dgflow model: {what}.{f' {saved.expectation}' if saved.expectation else ''}>"

    def _labels(self, scores: NDArray[np.float64]) -> NDArray[np.str_]:
        return np.where(np.isnan(scores[:, 0]), "", self.classes_[scores.argmax(axis=1)])

    def _scored(self, inputs: Any) -> tuple[list[str], NDArray[np.float64]]:
        path = Path(inputs).expanduser() if isinstance(inputs, str | os.PathLike) else None
        input_schema, notes = self._scorer.input_schema, list[str]()
        if path:
            examples = read_unlabelled(path, input_schema, notes.append)
        else:
            examples = read_in_memory(inputs, input_schema, notes.append)
        chunks = list(self._scorer.scored(examples, notes.append))
        ids = [name for chunk in chunks for name in chunk.ids]
        scores = np.concatenate([np.empty((0, len(self.classes_))), *(c.scores for c in chunks)])
        faults = [fault for chunk in chunks for fault in chunk.faults]
        if len(faults) == len(ids) and (faults or path):
            raise DgflowError(faults[0] if faults else f"{path} holds no examples.")
        for message in (*notes, *faults):
            warnings.warn(message, stacklevel=3)
        if path and path.is_dir():
            is_read = ~np.isnan(scores[:, 0])
            return [name for name, kept in zip(ids, is_read, strict=True) if kept], scores[is_read]
        return ids, scores
