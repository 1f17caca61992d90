import pandas as pd
import pyarrow as pa
import pytest

from dgflow.data.readers.tables.role_suggestions import suggest_roles

N_ROWS = 60
DISTINCT = list(range(500, 500 + N_ROWS))
FRACTIONS = [0.5, 1.25, 2.0] * 20
SORTED_SITES = ["north"] * 20 + ["south"] * 20 + ["west"] * 20
BINARY = [0, 1] * 30
THREE = [1, 2, 3] * 20


def suggested(columns):
    roles = suggest_roles(list(columns), [pa.array(cells) for cells in columns.values()])
    return roles.get("domain"), roles.get("label")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (
            {"subject": DISTINCT, "SITE_ID": SORTED_SITES, "DX_GROUP": BINARY, "hand": THREE},
            ("SITE_ID", "DX_GROUP"),
        ),
        ({"center_name": ["one"] * N_ROWS, "ill": BINARY, "x": FRACTIONS}, ("center_name", "ill")),
        ({"time_in_hospital": THREE, "marital_status": THREE, "rich": BINARY}, (None, "rich")),
        ({"origin": SORTED_SITES, "ill": BINARY, "sex": BINARY}, ("origin", "ill")),
        ({"subject": THREE, "Class": BINARY, "steps": THREE}, ("subject", "Class")),
        ({"patient": DISTINCT[:20] * 3, "site": DISTINCT, "dose": FRACTIONS}, (None, None)),
        ({"ill": BINARY, "target": FRACTIONS, "dose": FRACTIONS}, (None, "target")),
        ({"site": [None] * N_ROWS, "image": [b"\xff"] * N_ROWS, "x": [[1]] * N_ROWS}, (None, None)),
    ],
)
def test_roles_are_suggested_from_names_and_values(columns, expected):
    assert suggested(columns) == expected


@pytest.mark.parametrize("n_rows", [200, 5000])
@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("heart.csv", ("hospital", "disease")),
        ("diabetes.csv.gz", ("admission_source_id", "readmitted")),
        ("weather.csv.gz", ("Location", "RainTomorrow")),
    ],
)
def test_real_tables_get_their_usual_roles(real_data, file, expected, n_rows):
    table = pd.read_csv(real_data / "tables" / file, nrows=n_rows, dtype=str, na_filter=False)
    assert suggested(table.to_dict("list")) == expected
