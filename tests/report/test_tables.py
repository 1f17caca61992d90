import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dgflow.evaluation.metrics import METRICS
from dgflow.report.table import Number, Table
from dgflow.studies.linear import published
from dgflow.studies.linear.tables import score_and_log_c
from dgflow.studies.shared.scales import ScoreScale
from dgflow.studies.variance import published as variance_published
from helpers import ODD_NAMES, blobs, config_for, experiment, listing, run_here


def test_table_1s_log_c_is_the_papers():
    cs = [256, 128, 128, 128, 64, 256]
    chosen = pd.DataFrame({"held_out": range(6), "log2_c": np.log2(cs), "score": 0.5})
    _, ln_c = score_and_log_c(chosen, ScoreScale(METRICS["accuracy"]))
    assert ln_c.parts() == ("4.97", "0.52")


def test_an_error_is_shown_to_a_tenth_of_a_point_and_is_best_when_lowest():
    scale = ScoreScale(METRICS["mae"].scaled_to(np.array([0.0, 400.0])))
    entry = scale.mean(pd.Series([94.0, 100.0]))
    assert entry.parts() == ("97.0", "3.0")
    assert not entry.greater_is_better
    assert scale.points(94.0 - 100.0) == 3


def test_standard_errors_worked_by_hand():
    two = pd.Series([0.6, 0.8])
    accuracy = ScoreScale(METRICS["accuracy"])
    assert accuracy.mean(two).parts() == ("70.0", "10.0")
    assert accuracy.mean(two, "population").parts() == ("70.0", "7.1")
    assert accuracy.mean(two[:1]).parts() == ("60.0", "")


@pytest.mark.parametrize("key", published.RESULTS, ids="-".join)
def test_the_complexity_papers_summaries_follow_from_its_rows(key):
    result = published.RESULTS[key]
    assert len(result.accuracies) == len(result.log2_c) == len(published.DATASETS[key[0]].domains)
    assert np.mean(result.accuracies) == pytest.approx(result.average, abs=0.11)
    assert np.std(result.accuracies) == pytest.approx(result.deviation, abs=0.11)
    ln_c = np.log(2) * np.array(result.log2_c)
    assert ln_c.mean() == pytest.approx(result.mean_ln_c, abs=0.0051)
    assert ln_c.std(ddof=1) == pytest.approx(result.ln_c_deviation, abs=0.0051)


def test_the_variance_papers_rows_average_to_its_averages():
    for key, result in variance_published.RESULTS.items():
        assert len(result.accuracies) == len(variance_published.DOMAINS[key[0]])
        assert np.mean(result.accuracies) == pytest.approx(result.average, abs=0.11), key


def test_one_table_in_four_formats():
    rows = [["=A1", Number(-15, 0.25, form=".2f")], ["a|b_ <i> 5% & $x", Number(float("nan"))]]
    table = Table("Title", "Caption.", ["Name", "-15"], rows)
    assert list(csv.reader(io.StringIO(table.csv()))) == [
        ["Name", "-15", "'-15 ±"],
        ["'=A1", "-15.00", "0.25"],
        ["a|b_ <i> 5% & $x", "", ""],
    ]
    assert r"| a\|b\_ \<i\> 5% \& \$x | – |" in table.markdown()
    assert r"a\textbar{}b\_ \textless{}i\textgreater{} 5\% \& \$x & -- \\" in table.latex()
    assert r"=A1 & $-$15.00 $\pm$ 0.25 \\" in table.latex()
    assert "<td>a|b_ &lt;i&gt; 5% &amp; $x</td>" in table.html()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_notes_beside_table_1_say_if_training_was_in_half_precision(project, precision):
    domains = variance_published.DOMAINS["pacs"]
    np.savez("toy.npz", **blobs(sizes=(40, 50, 60, 70), domains=domains))
    settings = {"methods": ["ERM"], "held_out": ["photo"], "trials": 1, "precision": precision}
    config = config_for("toy.npz", experiment("variance", datasets=["pacs"], **settings))
    config["datasets"] = {"pacs": {"path": "toy.npz"}}
    run_here(config, "variance_published_pacs")
    notes = Path("results/tables/variance_published_pacs.notes.txt").read_text()
    assert ("bfloat16" in notes) == (precision == "bfloat16")


def test_tables_2_to_7_and_the_papers_numbers_beside_them(project):
    domains = published.DATASETS["pacs"].domains
    np.savez("toy.npz", **blobs(sizes=(40, 50, 60, 70), domains=domains))
    config = config_for("toy.npz", experiment("linear", datasets=["pacs"]), seeds=[0, 1, 2])
    config["datasets"] = {"pacs": {"path": "toy.npz"}}
    run_here(config, "linear_runs", "linear_by_domain_pacs", "linear_published_pacs")
    runs = listing("linear_runs").query("selection == 'domain_wise'").groupby("held_out")
    means = 100 * runs.accuracy.mean()
    accuracy, c = listing("linear_by_domain_pacs").iloc[0], listing("linear_by_domain_pacs").iloc[1]
    assert accuracy[domains].tolist() == pytest.approx(means.tolist(), abs=0.051)
    summary = [means.mean(), means.std(ddof=0), means.min()]
    assert accuracy[["Average", "S.d.", "Worst"]].tolist() == pytest.approx(summary, abs=0.051)
    assert c[domains].tolist() == runs.log2_c.median().tolist() and c.Score == "log₂ C"

    beside = listing("linear_published_pacs").query("Selection == 'domain-wise'")
    beside = beside.set_index("Backbone")[[*domains, "Average", "S.d.", "ln C", "ln C ±"]]
    assert beside.loc["dino_vitb8"].tolist() == [87.7, 67.6, 97.1, 44.6, 74.3, 20.1, -1.73, 0.4]
    ln_c = np.log(2) * runs.log2_c.median()
    expected = [*means, means.mean(), means.std(ddof=0), ln_c.mean(), ln_c.std()]
    assert beside.loc["raw"].tolist() == pytest.approx(expected, abs=0.051)
    (notes,) = Path("results/tables").glob("linear_published_pacs*notes*")
    text = notes.read_text()
    assert "dino_vitb8 and dino_vits8" in text and "3 of 5 seeds" in text


def test_odd_names_stay_text_in_every_output(project):
    np.savez("toy.npz", **blobs(sizes=[20] * len(ODD_NAMES), domains=ODD_NAMES))
    run_here(config_for("toy.npz"))
    expected = {f"'{name}" if name.startswith("=") else name for name in ODD_NAMES}
    with Path("results/tables/linear_runs.csv").open(encoding="utf-8") as file:
        assert {row["held_out"] for row in csv.DictReader(file)} == expected
    assert len(list(Path("results/features/toy/raw").iterdir())) == len(ODD_NAMES)
    page = Path("results/report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_forty_domains_fit_and_their_worst_class_and_train_fraction_show(project):
    names = [f"d{index}" for index in range(40)]
    np.savez("toy.npz", **blobs([12] * 40, domains=names))
    quick = {"algorithms": ["ERM"], "trials": 1, "steps": 2, "curve_steps": 0}
    study = experiment("complexity", train_fraction={"d3": 0.5}, **quick)
    run_here(
        config_for("toy.npz", study),
        "class_accuracy_toy",
        "complexity_by_domain_toy",
        "predictions",
    )
    assert max(Image.open("results/figures/complexity_by_domain_toy.png").size) < 14 * 200
    said = pd.read_parquet("results/predictions/complexity/toy/raw.parquet")
    recalls = 100 * (said.label == said.predicted).groupby([said.label, said.held_out]).mean()
    table = listing("class_accuracy_toy").set_index("Held out")
    for row, expected in (
        ("mean", recalls.unstack().mean(axis=1)),
        ("worst", recalls.unstack().min(axis=1)),
    ):
        found = table.loc[f"{row} of 40 domains", "0":"2"].tolist()
        assert found == pytest.approx(expected.tolist(), abs=0.051)
    assert "50% of the domain 'd3'" in table.Notes.iloc[0]


def test_the_lowest_score_is_marked_where_lower_is_better():
    rows = [
        [name, Number(score, ranked=True), Number(score, ranked=True, greater_is_better=False)]
        for name, score in [("A", 9.0), ("B", 10.0)]
    ]
    page = Table("Scores", "", ["Method", "Accuracy", "Error"], rows).html()
    assert '<td class="number">9.0</td><td class="number"><b>9.0</b></td>' in page
    assert '<td class="number"><b>10.0</b></td><td class="number">10.0</td>' in page
