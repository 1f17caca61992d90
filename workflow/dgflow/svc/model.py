"""A fitted linear classifier with its preprocessing."""

from dataclasses import dataclass

from dgflow.svc.line_search import Floats
from dgflow.svc.scaling import unit_rows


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
