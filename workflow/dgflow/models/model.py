"""`dgflow.load`, which opens a model's file for use from Python."""

import os
import warnings
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgflow.core.assumptions import ASSUMPTIONS
from dgflow.core.errors import DgflowError, ShiftWarning, suggest
from dgflow.core.names import join_names
from dgflow.data.readers.prediction.in_memory import is_path, pandas_index, read_in_memory
from dgflow.data.readers.prediction.unlabelled import read_unlabelled
from dgflow.evaluation.temperature import Floats
from dgflow.jobs.record import read_header
from dgflow.models.labels import to_labels, typed_classes
from dgflow.models.marking import Marker
from dgflow.models.scorer import Scorer

if TYPE_CHECKING:
    import pandas as pd

AnyPath = str | os.PathLike[str]


def load(
    path: AnyPath,
    *,
    device: str = "cpu",
    weights: AnyPath | None = None,
    accept: Collection[str] = (),
) -> "Model":
    """Open a model that dgflow has exported.

    Parameters
    ----------
    path : str or path
        A file from results/models.
    device : {"cpu", "cuda"}
        Where the backbone runs, if the model has one.
    weights : str or path, optional
        The backbone's own file of weights, if the model does not hold them and the file has moved.
    accept : list of str, optional
        What the model may assume where it would otherwise stop. For example, "column_order" says
        that unnamed columns are in the order that it was fitted on. Each message names its own.

    Returns
    -------
    Model
        The model, which can predict and be evaluated.

    Examples
    --------
    >>> model = dgflow.load("results/models/compare/photos/recommended.npz")
    >>> model.predict("new_images/")
    array(['cat', 'dog', 'dog'], dtype='<U3')
    """
    if device not in ("cpu", "cuda"):
        raise DgflowError(f"the device must be 'cpu' or 'cuda', not {device!r}.")
    assumptions = [accept] if isinstance(accept, str) else list(accept)
    for name in assumptions:
        if name not in ASSUMPTIONS:
            raise DgflowError(
                f"`accept` has the unknown value '{name}'. {suggest(name, ASSUMPTIONS)}"
            )

    def choose_device() -> str:
        from dgflow.jobs.device import available_device

        return available_device(device, "device='cuda' was asked for").type

    weights_file = Path(weights).expanduser() if weights else None
    return Model(Scorer(Path(path).expanduser(), weights_file, choose_device, assumptions))


class _Scored(NamedTuple):
    """The ids and scores of all the examples of one call, and which examples are unusual."""

    ids: list[str]
    scores: Floats
    is_unusual: NDArray[np.bool_]


class Model:
    """A trained model, as `dgflow.load` returns it.

    Each method takes a path (of an image, a folder, a table or an .npz file), a data frame, an
    array, a PIL image, or a list of images or paths.

    A model of text takes strings, in a list, a series or an array, or a data frame with its column
    of text. One string by itself is a text too, unless it is the path of a folder, a table or a
    .txt file. In a list, only a `Path` is a file.

    An example that cannot be labelled causes a warning. It keeps its place in the result, with NaN
    for its probabilities. Its label is "" if the classes are text, and None otherwise. Its
    predicted value is NaN. Such files in a folder are left out instead.

    Every call compares its examples with the training data, and issues a `dgflow.ShiftWarning` if
    they differ by more than left-out domains did, as when a column is in other units.

    Attributes
    ----------
    classes_ : array
        The classes, in the order of the probabilities' columns. They have the type that the
        dataset's labels had: text, integers, floats or booleans. A model for regression has none.
    header_ : dict
        The file's header, which says how the model was made.
    """

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self.classes_ = typed_classes(scorer.saved.classes, scorer.saved.label_type)
        self.header_ = read_header(scorer.saved.path)

    def predict(self, inputs: Any) -> NDArray[Any]:
        """Return each example's label, which is one of `classes_`, or its predicted value.

        Parameters
        ----------
        inputs : path, data frame, array, image or list
            The examples, in any form that `Model` describes.

        Returns
        -------
        array of shape (examples,)
            The predictions, in the order of the examples.

        Examples
        --------
        >>> labels = model.predict("new_hospital.csv")
        """
        return self._labels(self._score(inputs).scores)

    def predict_proba(self, inputs: Any) -> Floats:
        """Return each example's probability of each class, calibrated for a new domain.

        Parameters
        ----------
        inputs : path, data frame, array, image or list
            The examples, in any form that `Model` describes.

        Returns
        -------
        array of shape (examples, classes)
            The probabilities, with the columns in the order of `classes_`.

        Examples
        --------
        >>> confidence = model.predict_proba("new_hospital.csv").max(axis=1)
        """
        self._scorer.require_calibration()
        return self._scorer.probabilities(self._score(inputs).scores)

    def predict_frame(
        self, inputs: Any, *, unusual: bool = False, target_accuracy: float | None = None
    ) -> "pd.DataFrame":
        """Return the table that `dgflow predict --probabilities` prints.

        Parameters
        ----------
        inputs : path, data frame, array, image or list
            The examples, in any form that `Model` describes.
        unusual : bool
            Whether to add the column `unusual`, which is True for each example that is unlike
            anything in training.
        target_accuracy : float, optional
            A fraction such as 0.95. It adds the column `review`, which is True for the examples
            that a person should check so that the rest reach this accuracy.

        Returns
        -------
        DataFrame
            It has the columns `id`, `label` and `score`. If the model is calibrated, it also has
            the label's `probability`, and a column `p_CLASS` for each class. For regression it has
            `id`, `value`, and the `low` and `high` ends of the 90% prediction interval. If the
            inputs are a data frame or a series, it has their index.

        Examples
        --------
        >>> table = model.predict_frame("new_hospital.csv", target_accuracy=0.95)
        >>> to_check = table[table["review"]]
        """
        import pandas as pd

        marker = Marker(
            self._scorer, unusual, target_accuracy, partial(warnings.warn, stacklevel=4)
        )
        ids, scores, is_unusual = self._score(inputs)
        numbers = self._scorer.numeric_columns(scores, with_all_classes=True)
        marks = marker.columns(numbers, is_unusual)
        index = pandas_index(inputs, self._scorer.input_schema)
        labels = {"label": self._labels(scores)} if len(self.classes_) else {}
        return pd.DataFrame({"id": ids, **labels, **numbers, **marks}, index=index)

    def evaluate(
        self,
        inputs: Any,
        y: Any = None,
        *,
        label: str | None = None,
        domain: str | None = None,
        group: str | None = None,
        page: AnyPath | bool | None = True,
    ) -> dict[str, Any]:
        """Score the model on new examples, print a summary, and write it as a page.

        Examples that it was trained on are left out. Without labels, its accuracy is estimated.

        Parameters
        ----------
        inputs : path, data frame, array, image or list
            The labels are in a table's column, or in the names of a folder's subfolders.
        y : sequence, optional
            A label for each example, in order, if the inputs hold none.
        label, domain, group : str, optional
            The columns with these roles, if their names are not those of the training data.
        page : path or bool
            Where to write the page. True is `evaluation.html`, and False writes none.

        Returns
        -------
        dict
            What `dgflow evaluate --json` prints: `examples`, `seen_in_training`, each metric, and
            the ends of its 95% confidence interval, such as `accuracy_low` and `accuracy_high`.

        Examples
        --------
        >>> result = model.evaluate("new_hospital.csv")
        >>> result = model.evaluate(X, y, page=False)
        """
        # This imports pandas and Jinja, which a prediction does not need.
        from dgflow.models.evaluating.evaluate import evaluate

        columns = {"label": label, "domain": domain, "group": group}
        result, summary = evaluate(self._scorer, inputs, y, columns, page)
        print(summary)
        return result

    def __repr__(self) -> str:
        saved = self._scorer.saved
        backbones = join_names(saved.backbone_names)
        answers = f"{len(saved.classes)} classes" if saved.classes else "for regression"
        description = f"{saved.method} on {backbones}, {answers}."
        if saved.expectation:
            description += f" {saved.expectation}"
        return f"<dgflow model: {description}>"

    def _labels(self, scores: Floats) -> NDArray[Any]:
        if not len(self.classes_):
            return scores[:, 0]
        return to_labels(self._scorer.decide(scores), self.classes_)

    def _score(self, inputs: Any) -> _Scored:
        """Score the examples, and issue a warning for each problem."""
        notes: list[str] = []
        path = None
        if is_path(inputs, self._scorer.input_schema):
            path = Path(inputs).expanduser()
            examples = read_unlabelled(path, self._scorer.input_schema, notes.append)
        else:
            examples = read_in_memory(inputs, self._scorer.input_schema, notes.append)

        ids = []
        faults = []
        score_chunks = [np.empty((0, self._scorer.saved.task.n_outputs))]
        is_unusual = []
        shift_check = self._scorer.new_shift_check()
        for chunk in self._scorer.score(examples, shift_check):
            ids += chunk.ids
            faults += chunk.faults
            score_chunks.append(chunk.scores)
            is_unusual += chunk.is_unusual.tolist()
        scores = np.concatenate(score_chunks)

        if faults and len(faults) == len(ids):
            raise DgflowError(faults[0])
        if path and not ids:
            raise DgflowError(f"{path} holds no examples.")
        for message in notes + faults:
            warnings.warn(message, stacklevel=3)
        for message in shift_check.warnings():
            warnings.warn(message, ShiftWarning, stacklevel=3)
        kept = np.arange(len(ids))
        if path and path.is_dir():
            kept = np.flatnonzero(~np.isnan(scores[:, 0]))
        return _Scored([ids[row] for row in kept], scores[kept], np.array(is_unusual, bool)[kept])
