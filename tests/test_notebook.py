"""Run the example notebook in a real kernel."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from helpers import ROOT

NOTEBOOK = ROOT / "examples/new_hospital.ipynb"


def test_the_notebook_is_stored_without_outputs():
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)


@pytest.mark.slow
def test_the_notebook_shows_bars_the_leaderboard_and_a_warning(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "workflow"))
    monkeypatch.setenv("IPYTHONDIR", str(project / "ipython"))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=1500).execute()
    nbformat.write(notebook, "executed.ipynb")

    def outputs_of(code):
        (cell,) = [cell for cell in notebook.cells if cell.source.startswith(code)]
        return cell.outputs

    def text_of(code):
        return "".join(output.get("text", "") for output in outputs_of(code))

    # There is one display, which was updated until each of its bars was full.
    (bars,) = [output.data for output in outputs_of("result = ") if "data" in output]
    counts = re.findall(r'<progress value="(\d+)" max="(\d+)"', bars["text/html"])
    assert counts and all(done == total for done, total in counts)
    assert "Train and test" in bars["text/html"]

    (shown,) = next(cell.outputs for cell in notebook.cells if cell.source == "result")
    page = shown.data["text/html"]
    assert "Recommendation for" in page and "<td>boosting</td>" in page

    assert "ShiftWarning" not in text_of("model = ")
    assert "ShiftWarning" in text_of("in_months") and "'age'" in text_of("in_months")
    assert "accuracy" in text_of("scores = ").lower()
