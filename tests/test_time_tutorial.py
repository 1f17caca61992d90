"""The commands of docs/tutorials/time.md work, and describe the run in reproduction/time."""

import io
import re
import shlex

import pandas as pd
import pytest
import yaml

from helpers import ROOT, completed, dgflow

KEPT = ROOT / "reproduction/time"
PAGE = (ROOT / "docs/tutorials/time.md").read_text()


def shell_block(start):
    """Return the page's one block of shell commands that starts with these words."""
    blocks = re.findall(r"```sh\n(.*?)```", PAGE.replace("\\\n", ""), re.DOTALL)
    (block,) = [block for block in blocks if block.startswith(start)]
    return block


def arguments_of(subcommand):
    """Return the arguments that the page gives to dgflow, beginning with this subcommand."""
    return shlex.split(shell_block(f"dgflow {subcommand}"))[1:]


@pytest.mark.slow
def test_the_commands_lead_from_the_table_to_predictions(project, real_data):
    # Every 19th hour still covers each quarter and each time of day.
    hours = pd.read_csv(real_data / "tables/bike.csv.gz")
    hours[::19].to_csv("bike.csv", index=False)
    reduced = ["--methods", "forest", "--seeds", "1", "--cores", "1"]
    dgflow(project, *arguments_of("compare"), *reduced)

    written = yaml.safe_load((project / "config.yaml").read_text())
    kept = yaml.safe_load((KEPT / "config.yaml").read_text())
    assert written["datasets"]["bike"] == kept["datasets"]["bike"] | {"path": "bike.csv"}
    assert written["studies"]["compare"]["splits"] == kept["studies"]["compare"]["splits"]

    completed(["sh", "-c", shell_block("cat")], project)
    lines = dgflow(project, *arguments_of("predict")).splitlines()
    warnings = [line for line in lines if line.startswith("dgflow:")]
    rows = [line for line in lines if line not in warnings]
    night, morning, evening = pd.read_csv(io.StringIO("\n".join(rows)))["value"]
    assert night < 100 < min(morning, evening)
    assert any("'yr'" in warning for warning in warnings)


def test_the_kept_run_shows_the_jump_that_the_tutorial_explains():
    (recommended,) = pd.read_csv(KEPT / "leaderboard.csv").query("recommended")["method"]
    assert recommended == "ensemble"

    errors = pd.read_csv(KEPT / "model_errors_bike.csv", index_col="Domain").drop("Average")
    jump = errors.loc["2012-Q1"]
    assert jump["MAE"] > 2 * errors.loc["2011-Q4", "MAE"]
    assert jump["Bias"] < -0.9 * jump["MAE"]
    assert jump["Coverage (%)"] < 70
    assert errors["Coverage (%)"].drop("2012-Q1").dropna().between(85, 95).all()
