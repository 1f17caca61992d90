"""Stored models still warn, review and recognise their training rows as they did when exported.

Their summaries and hashes are never computed again, so later code must read them in the same way.
All data is synthetic.
"""

import numpy as np
import pandas as pd
import pytest

import dgflow
from helpers import FIXTURES

STORED = FIXTURES / "summaries"


@pytest.mark.parametrize(("name", "suffix"), [("table", "csv"), ("features", "npz")])
def test_a_stored_model_judges_its_inputs_as_it_did(name, suffix):
    model = dgflow.load(STORED / f"{name}_model.npz")
    inputs = STORED / f"{name}_inputs.{suffix}"
    with pytest.warns(dgflow.ShiftWarning, match="unlike anything in training"):
        found = model.predict_frame(inputs, unusual=True, target_accuracy=0.85)
    expected = pd.read_csv(STORED / f"{name}_expected.csv")
    assert found.unusual.tolist() == expected.unusual.tolist()
    assert found.review.tolist() == expected.review.tolist()
    np.testing.assert_allclose(found.probability, expected.probability, atol=1e-5)

    # The first 20 of the 60 inputs were trained on, and the last five are in other units.
    assert found.unusual[-5:].all()
    result = model.evaluate(inputs, page=False)
    assert (result["seen_in_training"], result["examples"]) == (20, 40)
