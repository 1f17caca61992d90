"""The real datasets of the benchmark of shift, and the models that it exports from them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import dgflow
from benchmarks.harness import RealData, make_config, project, snakemake
from dgflow.models.model import Model

N_FOLDS = 4
FEATURES = "X"


@dataclass(frozen=True)
class Source:
    """A real dataset, and how to read it.

    Attributes
    ----------
    name, file : str
    domain, label : str
        The columns with these roles.
    dropped : list of str
        The columns that are no features.
    settings : dict
        Further settings of the dataset in the config.
    backbone : str
    is_forward : bool
        Whether the domains are the months of the column `dteday`, and new ones come later.
    has_unknown_classes : bool
        Whether to leave out each class in turn.
    """

    name: str
    file: str
    domain: str = "domain"
    label: str = "label"
    dropped: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    backbone: str = "raw"
    is_forward: bool = False
    has_unknown_classes: bool = False

    @property
    def is_table(self) -> bool:
        """Whether its features are columns with units."""
        return self.file.startswith("tables/")

    def read(self, test_data: RealData) -> pd.DataFrame:
        """Return its rows. Ready features are in one column, with an array in each cell."""
        path = test_data.path(self.file)
        if path.suffix == ".npz":
            arrays = np.load(path)
            columns = {"domain": arrays["domain"], "label": arrays["label"]}
            return pd.DataFrame({**columns, FEATURES: list(arrays["X"])})
        table = pd.read_csv(
            path, keep_default_na=False, na_values=["", "NA", "?"], low_memory=False
        )
        if self.is_forward:
            table[self.domain] = table["dteday"].str[:7]
        return table.drop(columns=self.dropped)

    def new_domains(self, table: pd.DataFrame, fold: int) -> tuple[list[Any], list[Any]]:
        """Return the domains that a fold's model is trained on, and those that are new to it."""
        domains = sorted(table[self.domain].unique())
        if self.is_forward:
            start = len(domains) - 3 * (N_FOLDS - fold)
            return domains[:start], domains[start : start + 3]
        new = domains[fold::N_FOLDS]
        return [name for name in domains if name not in new], new

    def inputs(self, rows: pd.DataFrame) -> Any:
        """Return some rows as a user would give them to the model."""
        if FEATURES in rows:
            return np.stack(rows[FEATURES].to_list())
        return rows.drop(columns=[self.domain, self.label])

    def export(self, rows: pd.DataFrame) -> Model:
        """Return a model of these rows. It is the constant, as the check ignores the method."""
        file = "data.npz" if FEATURES in rows else "data.csv"
        largest_domain = str(rows[self.domain].value_counts().index[0])
        config = make_config(
            file,
            "compare",
            methods=["constant"],
            backbones=[self.backbone],
            seeds=[0],
            splits="forward" if self.is_forward else [{"test": [largest_domain]}],
        )
        config["datasets"]["data"] |= self.settings
        with project(config) as folder:
            if FEATURES in rows:
                domain = rows["domain"].to_list()
                label = rows["label"].to_list()
                np.savez(folder / file, X=self.inputs(rows), domain=domain, label=label)
            else:
                roles = {self.domain: "domain", self.label: "label"}
                rows.rename(columns=roles).to_csv(folder / file, index=False)
            target = f"results/models/compare/data/{self.backbone}/constant.npz"
            snakemake(folder, target)
            return dgflow.load(folder / target)


DIABETES_CODES = ["admission_type_id", "discharge_disposition_id", "diag_1", "diag_2", "diag_3"]
SOURCES = (
    Source(
        "heart",
        "tables/heart.csv",
        domain="hospital",
        label="disease",
        settings={"missing": {"chol": [0], "trestbps": [0]}},
    ),
    Source("ames", "tables/ames.csv.gz", "Neighborhood", "Sale_Price", dropped=["rownames"]),
    Source("PACS", "pacs_resnet18_a1.npz", has_unknown_classes=True),
    Source("sentences, tfidf", "text/sentences.csv", backbone="tfidf"),
    Source("weather", "tables/weather.csv.gz", "Location", "RainTomorrow", dropped=["RISK_MM"]),
    Source(
        "bike, by season",
        "tables/bike.csv.gz",
        domain="season",
        label="cnt",
        dropped=["casual", "registered", "instant", "dteday"],
    ),
    Source(
        "bike, forward by month",
        "tables/bike.csv.gz",
        domain="month",
        label="cnt",
        dropped=["casual", "registered"],
        settings={"keep_columns": ["instant"]},
        is_forward=True,
    ),
    Source("parkinsons", "tables/parkinsons.csv.gz", "subject#", "total_UPDRS", ["motor_UPDRS"]),
    Source(
        "diabetes",
        "tables/diabetes.csv.gz",
        domain="admission_source_id",
        label="readmitted",
        dropped=["encounter_id", "patient_nbr"],
        settings={"categorical": DIABETES_CODES},
    ),
    Source("activities", "activities.npz", has_unknown_classes=True),
    Source("reviews, MiniLM", "reviews_minilm.npz"),
    Source("reviews, tfidf", "text/reviews.csv.gz", backbone="tfidf"),
)
