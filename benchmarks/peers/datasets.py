"""The datasets on which dgflow is compared with its peers, and how a peer is given them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Benchmark:
    """A file of the test data, with the settings that it needs.

    Attributes
    ----------
    file : str
    settings : dict
        The dataset's entry in dgflow's config, apart from its path.
    splits : str or list
        The comparison's setting of this name.
    dates : list of str
        The columns that hold dates.
    metric : str
        "accuracy" if the labels are classes, or "mae" if they are amounts.
    """

    file: str
    settings: dict[str, Any] = field(default_factory=dict)
    splits: Any = "auto"
    dates: list[str] = field(default_factory=list)
    metric: str = "accuracy"

    def table_for_peers(self, data_folder: Path) -> pd.DataFrame:
        """Return the data as a pandas user would read it, following the same settings."""
        path = data_folder / self.file
        if path.suffix == ".npz":
            with np.load(path) as arrays:
                table = pd.DataFrame(arrays["X"].astype(np.float32)).add_prefix("x")
                table["domain"] = arrays["domain"].astype(str)
                table["label"] = arrays["label"].astype(str)
            return table

        roles = {column: role for role, column in self.settings["columns"].items()}
        text_columns = [*roles, *self.settings.get("categorical", [])]
        table = pd.read_csv(
            path,
            keep_default_na=False,
            na_values=["", "NA", "?"],
            dtype=dict.fromkeys(text_columns, str),
            low_memory=False,
        )
        for column, values in self.settings.get("missing", {}).items():
            table[column] = table[column].replace(values, np.nan)
        for column in self.dates:
            dates = pd.to_datetime(table.pop(column))
            table[f"{column}_month"] = dates.dt.month
            table[f"{column}_weekday"] = dates.dt.weekday
        table = table.drop(columns=self.settings.get("ignore_columns", [])).rename(columns=roles)
        table["label"] = table.label.replace(self.settings.get("rename", {}))
        if self.metric == "mae":
            table["label"] = table.label.astype(float)
        return table.dropna(subset="label")


BENCHMARKS = {
    "heart": Benchmark(
        "tables/heart.csv",
        {
            "columns": {"domain": "hospital", "label": "disease"},
            "missing": {"chol": [0], "trestbps": [0]},
        },
    ),
    "weather": Benchmark(
        "tables/weather.csv.gz",
        {"columns": {"domain": "Location", "label": "RainTomorrow"}, "ignore_columns": ["RISK_MM"]},
        dates=["Date"],
    ),
    "diabetes": Benchmark(
        "tables/diabetes.csv.gz",
        {
            "columns": {"domain": "admission_source_id", "label": "readmitted"},
            "ignore_columns": ["encounter_id", "patient_nbr"],
            "categorical": [
                "admission_type_id",
                "discharge_disposition_id",
                "diag_1",
                "diag_2",
                "diag_3",
            ],
            "rename": {"<30": "yes", ">30": "yes", "NO": "no"},
        },
        splits=[{"test": ["7"]}],  # This is TableShift's split.
    ),
    "activities": Benchmark("activities.npz"),
    "reviews": Benchmark("reviews_minilm.npz"),
    "pacs_features": Benchmark("pacs_resnet18_a1.npz"),
    "bike": Benchmark(
        "tables/bike.csv.gz",
        {
            "columns": {"domain": "season", "label": "cnt"},
            # The year, month and weekday of `dteday` have columns of their own.
            "ignore_columns": ["casual", "registered", "instant", "dteday"],
        },
        metric="mae",
    ),
    "ames": Benchmark(
        "tables/ames.csv.gz",
        {
            "columns": {"domain": "Neighborhood", "label": "Sale_Price"},
            "ignore_columns": ["rownames"],
        },
        metric="mae",
    ),
    "parkinsons": Benchmark(
        "tables/parkinsons.csv.gz",
        {
            "columns": {"domain": "subject#", "label": "total_UPDRS"},
            "ignore_columns": ["motor_UPDRS"],
        },
        metric="mae",
    ),
}
