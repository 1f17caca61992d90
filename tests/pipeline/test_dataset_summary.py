import gzip
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from rich.cells import cell_len

from dgflow.api.advice import ADVICE_HEADING, combined_advice
from dgflow.api.snakemake_call import SnakemakeCall
from dgflow.cli.dataset_flags import AS_FLAGS
from dgflow.inputs import survey
from dgflow.pipeline.config import load_config
from dgflow.pipeline.plan import build_plan
from helpers import write_config

pytestmark = pytest.mark.usefixtures("project")
N_ROWS = 200


def table(n_rows=N_ROWS, n_domains=4, n_classes=2, **columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"depth": rng.normal(size=n_rows).round(4), **columns})
    frame["domain"] = [f"d{row % n_domains}" for row in range(n_rows)]
    frame["label"] = [f"c{row % n_classes}" for row in rng.permutation(n_rows)]
    frame.to_csv("data.csv", index=False)
    return "data.csv"


def words_by_first(printed):
    return {line.split()[0]: line.split()[1:] for line in printed.splitlines() if line.strip()}


def advice_in(printed):
    """Return the settings and the flags with which a refusal ends."""
    _, block = printed.split(ADVICE_HEADING)
    settings, flags = block.split("Or use these flags:\n")
    return yaml.safe_load(settings), shlex.split(flags)


def test_check_shows_each_columns_role_type_share_missing_and_examples(cli):
    columns = {
        "dose": [2.5, None, 0.1, 40] * 50,
        "ward": ["A", "B"] * 100,
        "smoker": [True, False] * 100,
        "seen": ["2024-03-01", "2023-12-31"] * 100,
        "note": "x",
    }
    rows = words_by_first(cli("check", table(**columns), "--ignore-columns", "note"))
    assert rows["dose"] == ["feature", "number", "25%", "0.1,", "2.5,", "40"]
    assert rows["ward"] == ["feature", "category", "0%", "A,", "B"]
    assert rows["smoker"] == ["feature", "boolean", "0%", "false,", "true"]
    assert rows["seen"] == ["feature", "date", "0%", "2023-12-31,", "2024-03-01"]
    assert rows["note"] == ["ignored"]
    assert rows["label"] == ["label", "c0,", "c1"]


@pytest.mark.parametrize(
    ("names", "folded"),
    [
        ([f"f{index}" for index in range(300)], "f0 … f299 (300)"),
        ([f"w_{chr(97 + index % 26) * (1 + index // 26)}" for index in range(300)], "293 more"),
    ],
)
def test_a_wide_table_is_folded(cli, names, folded):
    values = np.random.default_rng(1).normal(size=(len(names), N_ROWS)).round(2)
    printed = cli("check", table(**dict(zip(names, values, strict=True))))
    assert folded in printed and printed.count("\n") < 30


@pytest.mark.parametrize(("n_domains", "n_classes"), [(49, 2), (3, 1000), (49, 60)])
def test_class_counts_stay_readable_and_add_up(cli, n_domains, n_classes):
    printed = cli("check", table(6000, n_domains, n_classes))
    header, *rows, totals = printed.split("\n\n")[2].splitlines()
    assert len(rows) <= 50 and len(header) <= 100 and printed.count("\n") < 80
    assert sum(int(count.replace(",", "")) for count in totals.split()[1:]) == 6000


def test_a_users_text_stays_text(cli):
    columns = {"[bold]:smile:": ["\x1b[2J", "a\nb"] * 100, "病院の名前": ["東京", "[/x]"] * 100}
    printed = cli("check", table(**columns))
    assert "\x1b" not in printed
    rows = words_by_first(printed)
    assert rows["[bold]:smile:"][-2:] == [r"\u001b[2J,", r"a\u000ab"]
    assert rows["病院の名前"][-2:] == ["東京,", "[/x]"]
    lines = [line for line in printed.splitlines() if " feature " in line]
    assert len({cell_len(line.partition(" feature ")[0]) for line in lines}) == 1


@pytest.mark.parametrize("command", [["check"], ["init", "--data"], ["compare"]])
def test_the_combined_advice_leads_to_a_clean_check(cli, command):
    shuffled = np.random.default_rng(1).permutation(N_ROWS)
    columns = {
        "it's `an` id": 1000 + 37 * shuffled,
        "-cost": [f"${number:,}" for number in 900 + 11 * shuffled],
        "patient": shuffled // 4,
        "ward code": shuffled % 6,
        "a=b": np.where(shuffled < 9, -999.9, shuffled % 50),
        "note": "x",
    }
    flags = ["--ignore-columns", "note", "--missing", "-9999"]
    printed = cli(*command, table(**columns), *flags, status=1 if command == ["check"] else 2)
    assert list(Path().iterdir()) == [Path("data.csv")]

    settings, flags = advice_in(printed)
    assert settings == {
        "ignore_columns": ["note", "it's `an` id", "-cost"],
        "missing": {"*": ["-9999"], "a=b": ["-999.9"]},
        "columns": {"group": "patient"},
        "categorical": ["ward code"],
    }
    clean = cli("check", "data.csv", *flags)
    write_config(Path(), {"datasets": {"mine": {"path": "data.csv", **settings}}})
    assert cli("check", "mine") == clean


def test_advice_joins_both_forms_of_missing_and_replaces_a_range():
    problems = [
        "Set `missing: [n/a]`.",
        'Set `missing: {"x": [-1]}`, or else `keep_columns: ["x"]`.',
        "Set `pixel_range: [0, 4095]`.",
        "If it is meant, set `accept: [masks]`.",
    ]
    advice = combined_advice(problems, {"pixel_range": ["0", "255"]}, AS_FLAGS)
    _, flags = advice_in("\n".join(advice))
    assert flags == ["--pixel-range", "0", "4095", "--missing", "*=n/a", "x=-1"]


@pytest.mark.parametrize(
    ("file", "roles", "ignored"),
    [
        ("diabetes.csv.gz", "domain=admission_source_id label=readmitted", ["encounter_id"]),
        ("weather.csv.gz", "domain=Location label=RainTomorrow", ["RISK_MM"]),
    ],
)
def test_one_round_of_advice_is_enough_for_real_tables(cli, real_data, file, roles, ignored):
    lines = gzip.decompress((real_data / "tables" / file).read_bytes()).splitlines(keepends=True)
    Path("raw.csv").write_bytes(b"".join(lines[:10_000]))
    settings, flags = advice_in(cli("check", "raw.csv", "--columns", *roles.split(), status=1))
    assert settings["ignore_columns"] == ignored
    assert "ready to use" in cli("check", "raw.csv", *flags)


def test_compare_prints_the_summary_every_time_and_reads_the_table_once(cli, monkeypatch):
    summary, _ = cli("check", table()).split("\nThe dataset is ready")
    readings = []
    check_dataset = survey.check_dataset

    def counted(*arguments, **options):
        readings.append(arguments)
        return check_dataset(*arguments, **options)

    def plan_only(call):
        build_plan(load_config())
        return 0

    monkeypatch.setattr(survey, "check_dataset", counted)
    monkeypatch.setattr(SnakemakeCall, "execute", plan_only)
    assert cli("compare", "data.csv").startswith(summary)
    assert cli("compare", "data.csv").startswith(summary)
    assert len(readings) == 1
