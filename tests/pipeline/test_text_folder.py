"""A comparison on a folder of texts, from reading them to the model and the report."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import dgflow
from dgflow.cli.predict import predict
from dgflow.data.tfidf import list_terms
from dgflow.experiments.run import Run
from helpers import config_for, experiment, rows_of, run_here, write_files

DOMAINS = ("books", "films", "tools")
WORDS_BY_CLASS = {"bad": ["awful", "dull", "broken"], "good": ["superb", "lovely", "sturdy"]}
MODEL = "results/models/compare/toy/recommended.npz"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A finished comparison. Each domain's texts have its name in them, and one is mislabelled."""
    rng = np.random.default_rng(0)
    files = {"books/bad/wrong.txt": b"superb lovely <script>alert(1)</script> sturdy"}
    for domain in DOMAINS:
        for label, words in WORDS_BY_CLASS.items():
            for number in range(15):
                text = f"Item {rng.integers(10**6)} of {domain}: {' '.join(rng.choice(words, 3))}."
                files[f"{domain}/{label}/{number}.txt"] = text.encode()
    path = tmp_path_factory.mktemp("texts")
    write_files(path / "data", files)
    with chdir(path):
        comparison = experiment("compare", backbones=["tfidf"], methods=["linear", "ERM"])
        run_here(config_for("data", comparison))
    return path


def test_no_word_of_a_test_domain_reaches_the_vocabulary(folder):
    runs = [Run.read(path) for path in folder.glob("results/runs/**/svc.npz")]
    runs = [run for run in runs if run.split.test]
    assert len(runs) == len(DOMAINS)
    for run in runs:
        terms = list_terms(run.preprocessing().arrays)
        assert set(DOMAINS).intersection(terms) == set(DOMAINS) - set(run.split.test)


def test_the_model_labels_strings_and_files(folder, capsys):
    model = dgflow.load(folder / MODEL)
    assert model.predict(["Simply superb!", "It came broken."]).tolist() == ["good", "bad"]
    assert model.predict("So dull").tolist() == ["bad"]

    assert predict(folder / MODEL, folder / "data/films", None, "cpu", probabilities=False) == 0
    rows = rows_of(capsys.readouterr().out)
    assert [row["label"] for row in rows] == [Path(row["id"]).parent.name for row in rows]
    assert len(rows) == 30


def test_the_report_shows_a_mistaken_text_escaped_and_says_what_was_skipped(folder):
    page = (folder / "results/report.html").read_text()
    assert "superb lovely &lt;script&gt;alert(1)&lt;/script&gt; sturdy" in page
    assert "needs dense features" in page
