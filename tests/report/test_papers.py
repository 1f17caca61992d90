"""The papers' part of the report: its words, and which averages may stand together."""

import html
import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from dgflow.studies.registry import STUDIES
from dgflow.studies.shared.paper_summary import ClaimSummary, UnitVerdict
from helpers import blobs, config_for, experiment, listing, run_here

pytestmark = pytest.mark.xdist_group("papers")
ANGLES = ["0", "15", "30", "45", "60", "75"]
SUMMARIES = ["Average", "S.d.", "ln C"]


@pytest.fixture(scope="module", autouse=True)
def finished(tmp_path_factory):
    """Synthetic data under the name of the digits. Only one experiment holds out every domain."""
    with chdir(tmp_path_factory.mktemp("papers")):
        np.savez("toy.npz", **blobs(sizes=[30] * 6, domains=ANGLES))
        digits = {"datasets": ["rotated_mnist_5k"], "log2_c": [0, 4]}
        config = config_for(
            "toy.npz",
            experiment("linear", name="all", **digits),
            experiment("linear", name="two", held_out=["0", "45"], **digits),
        )
        config["datasets"] = {"rotated_mnist_5k": {"path": "toy.npz", "format": "auto"}}
        run_here(config)
        yield


def test_an_average_over_some_domains_never_stands_beside_the_papers():
    table = listing("linear_published_rotated_mnist_5k").query("Selection == 'domain-wise'")
    table = table.set_index("Backbone")
    assert table.loc["raw, 70,000 digits", SUMMARIES].tolist() == [71.6, 9.6, 4.97]
    assert table.loc["raw, all, 5,000 digits", SUMMARIES].notna().all()
    two_domains = table.loc["raw, two, 5,000 digits"]
    assert two_domains[[*ANGLES, *SUMMARIES]].dropna().index.tolist() == ["0", "45"]


def test_units_that_hold_out_different_domains_share_no_summary():
    table = listing("linear_by_domain_rotated_mnist_5k").query("Score == 'accuracy'")
    summaries = table.set_index("Backbone")[["Average", "S.d.", "Worst"]]
    assert summaries.loc["raw, all"].notna().all(axis=None)
    assert summaries.loc["raw, two"].isna().all(axis=None)
    assert listing("linear_selection").Domains.tolist() == ["6 of 6", "2 of 6"]


def test_each_selected_c_stands_beside_the_papers():
    table = listing("linear_published_c_rotated_mnist_5k").query("Selection == 'domain-wise'")
    table = table.set_index("Backbone")[ANGLES]
    assert (2 ** table.loc["raw, 70,000 digits"]).tolist() == [256, 128, 128, 128, 64, 256]
    runs = listing("linear_runs").query("experiment == 'all' and selection == 'domain_wise'")
    assert table.loc["raw, all, 5,000 digits"].tolist() == runs.log2_c.tolist()


@pytest.mark.parametrize("file", ["summary.txt", "report.html"])
def test_the_summary_quotes_the_paper_on_the_domains_that_were_held_out(file):
    text = " ".join(html.unescape(Path("results", file).read_text()).split())
    assert "Finding Lost DG" in text and "Variance-Based" not in text
    runs = listing("linear_runs").query("selection == 'domain_wise'")
    own = re.findall(r"accuracy was ([\d.]+)% with domain-wise", text)
    expected = 100 * runs.groupby("experiment").accuracy.mean()
    assert list(map(float, own)) == pytest.approx(expected.tolist(), abs=0.051)
    published = re.findall(r"the paper has ([\d.]+)%", text)
    assert list(map(float, published)) == pytest.approx([71.6, (57.7 + 78.3) / 2], abs=0.051)


def test_the_report_says_on_which_side_of_what_each_claim_is_true():
    page = Path("results/report.html").read_text()
    # Claims 1 and 2 are about a smaller C. Claim 3 allows a loss of the margin, which is 1 point.
    assert set(re.findall(r"true if it is (\w+ \S+)\.", page)) == {"below 0", "above −1"}


def test_the_report_defines_c_before_it_uses_it():
    body = Path("results/report.html").read_text().partition("<body>")[2]
    text = re.sub(r"<[^>]*>", " ", body)
    assert text[: re.search(r"\bC\b", text).start()].endswith("hyperparameter ")


def test_every_table_and_figure_of_a_papers_study_says_what_it_reproduces():
    for study in STUDIES.values():
        if study.report_code.narrative:
            for item in study.report_items:
                assert item.kind == "listing" or "paper" in item.origin, item.name


def test_the_verdicts_of_several_units_are_counted():
    verdicts = [UnitVerdict("", name, "") for name in ("inconclusive", "supported", "supported")]
    tally = ClaimSummary(1, "", verdicts).tally
    assert list(tally.values()) == ["supported in 2 of 3", "inconclusive in 1 of 3"]
