"""A fitted linear classifier with its preprocessing."""

from dataclasses import dataclass

import numpy as np

from dgflow.svc.line_search import Floats


def unit_rows(x: Floats) -> Floats:
    """Scales each row to length 1, in place; rows of zeros stay as they are."""
    lengths = np.sqrt(np.vecdot(x, x))[:, None]
    return np.divide(x, lengths, out=x, where=lengths > 0)


@dataclass(frozen=True)
class LinearModel:
    classes: list[str]
    coef: Floats
    intercept: Floats
    takes_unit_rows: bool

    def predict(self, x: Floats) -> list[tuple[str, float]]:
        """Each row's class, and that class's decision value."""
        scores = (unit_rows(x.copy()) if self.takes_unit_rows else x) @ self.coef.T + self.intercept
        return [(self.classes[row.argmax()], float(row.max())) for row in scores]
