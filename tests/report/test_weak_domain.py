"""What the report says of the weakest test domain, on synthetic data with planted shifts."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgflow.jobs.index import Index
from dgflow.pipeline.plan import inspect_results
from dgflow.pipeline.presentation import plan_partial
from dgflow.studies.compare import domain_sample
from dgflow.studies.shared.jobs import ProfileDomains
from helpers import (
    blobs,
    config_for,
    experiment,
    listing,
    plan_of,
    run_here,
    run_job,
    run_what_is_outdated,
    stored_project,
    write_config,
)

TABLE = "domain_differences_toy"


def patients(sizes):
    """A table whose domains do not differ at all."""
    rng = np.random.default_rng(0)
    n_rows = sum(sizes.values())
    label = rng.choice(["ill", "well"], n_rows)
    columns = {
        "domain": np.repeat(list(sizes), list(sizes.values())),
        "label": label,
        "signal": rng.normal(np.where(label == "ill", 1.2, -1.2)),
        "age": rng.normal(50, 10, n_rows).round(),
        "pulse": rng.normal(70, 8, n_rows),
        "ward": rng.choice(["east", "west"], n_rows),
    }
    return pd.DataFrame(columns)


def mislabel(table, domain, share=0.4):
    rows = table[table.domain == domain].sample(frac=share, random_state=0).index
    table.loc[rows, "label"] = table.label[rows].map({"ill": "well", "well": "ill"})


def comparison(path="toy.csv", **settings):
    settings = {"methods": ["linear"], "log2_c": [0]} | settings
    return config_for(path, experiment("compare", **settings))


def explained(table, *targets, **settings):
    table.to_csv("toy.csv", index=False)
    run_here(comparison(**settings), TABLE, *targets)
    files = [Path(f"results/tables/{TABLE}.{suffix}") for suffix in ("md", "notes.txt")]
    return "".join(file.read_text() for file in files)


def test_planted_shifts_are_given_in_the_users_units(project):
    table = patients({"a": 200, "b": 200, "<c>": 200, "d": 200})
    is_weak = table.domain == "<c>"
    table.loc[is_weak, "label"] = np.where(np.arange(200) < 170, "ill", "well")
    table.loc[is_weak, "age"] += 25
    table.loc[table.index[is_weak][:120], "pulse"] = np.nan
    table.loc[table.index[is_weak][-80:], "ward"] = "north"
    explained(table, "report")

    page = Path("results/report.html").read_text().replace("&#39;", "'")
    scores = 100 * listing_of_linear().set_index("held_out").accuracy
    ages = table.groupby(is_weak).age.median()
    ill = (table.label == "ill")[~is_weak].mean()
    for phrase in [
        f"weakest test domain is '&lt;c&gt;', with {scores['<c>']:.1f}% accuracy",
        f"against {scores.drop('<c>').mean():.1f}% on average",
        "It lies furthest out.",
        f"'ill' is 85% against {ill:.0%}.",
        "Of its columns, 3 differ from the other domains: ",
        f"'age' has a median of {ages[True]:g} against {ages[False]:g}; ",
        "'pulse' is missing in 60% against 0%; 'ward' is 'north' in 40% against 0%.",
        "need not be the cause",
        'alt="Map of the domains (toy)"',
    ]:
        assert phrase in page


def listing_of_linear():
    run_here(comparison(), "compare_runs")
    return listing("compare_runs").query("method == 'linear'")


def test_without_a_shift_nothing_is_said_to_differ_even_in_a_small_domain(project):
    text = explained(patients({"a": 300, "b": 300, "c": 100, "d": 25}))
    assert "No test domain is clearly weaker" in text and "No column clearly differs" in text
    rows = listing(TABLE).loc[:, "Clearly weaker":"Columns that moved most"]
    assert rows.to_numpy().tolist() == [["no", "within noise", "similar", "none"]] * 4


def test_a_weak_domain_that_looks_like_the_others_gets_no_explanation(project):
    table = patients({"a": 300, "b": 300, "c": 300})
    mislabel(table, "b")
    text = explained(table)
    assert "weakest test domain is 'b'" in text and "nothing here stands out" in text


def test_a_small_domain_with_a_worse_score_does_not_hide_a_clearly_weak_one(project):
    table = patients(dict.fromkeys("abcdefg", 200) | {"tiny": 6})
    mislabel(table, "b")
    mislabel(table, "tiny", share=0.67)
    text = explained(table, held_out=[*"abcdefg", "tiny"])
    assert "'b' is clearly weak" in text and "even worse on 'tiny'" in text


def test_forward_splits_compare_a_domain_with_the_earlier_ones_alone(project):
    table = patients(dict.fromkeys(["2001", "2002", "2003", "2004"], 200))
    mislabel(table, "2003")
    table.loc[table.domain >= "2003", "pulse"] = np.nan
    text = explained(table, splits="forward")
    assert "from the earlier domains: 'pulse' is missing in 100% against 0%." in text
    assert "pulse is missing in 100% against 33%" in text


def test_a_regression_gives_the_labels_level_and_the_csv_has_every_domain(project):
    table = patients({f"town{number}": 40 for number in range(16)})
    is_weak = table.domain == "town7"
    table["label"] = (1000 * (100 + 10 * table.signal + table.pulse + 80 * is_weak)).round()
    text = explained(table, "domain_map_toy", splits={"folds": 2})
    assert "weakest test domain is 'town7'" in text
    assert f"Its label has a median of {table.label[is_weak].median():,.0f} against 1" in text
    assert text.count("| town") == 12 and len(listing(TABLE)) == 16


def test_texts_and_dates_are_compared_as_tfidf_and_models_see_them(project):
    table = patients({"a": 60, "b": 60, "c": 60})
    rng = np.random.default_rng(0)
    words = [f"word{number}" for number in range(50)]
    table["text"] = [" ".join(rng.choice(words, 12)) for _ in table.index]
    table.loc[table.domain == "c", "text"] += " with some quite different words"
    days = np.where(table.domain == "c", 190, 0) + rng.integers(20, size=180)
    table["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    explained(table, "domain_map_toy", backbones=["tfidf"])
    row = listing(TABLE).set_index("Domain").loc["c"]
    assert row["Columns that moved most"] == "seen (month) is 'Jul' in 100% against 0%"
    assert float(row.Distance) > 0


def test_a_comparison_that_only_fine_tunes_extracts_nothing_for_the_profiles(project):
    stored_project(project)
    study = experiment("compare", ["images"], ["vit"], methods=["ERM"], finetune=True)
    plan = plan_of({"experiments": [study]})
    read_by_runs = {job for run in plan.units[0].runs for job in run.upstream}
    (profiles,) = plan.jobs.of(ProfileDomains)
    assert set(profiles.upstream) <= read_by_runs


def test_profiles_are_made_once_and_outlive_their_features(project):
    np.savez("toy.npz", **blobs())
    write_config(project, comparison("toy.npz"))
    run_what_is_outdated("compare_runs")
    plan = plan_of()
    run_job(plan, plan_partial(plan.jobs, inspect_results(plan)))
    assert "have not been compared yet" in Path("results/partial/report.html").read_text()

    assert run_what_is_outdated(TABLE) == {"domain_profiles", "presentation"}
    write_config(project, comparison("toy.npz", metric="log_loss", methods=["linear", "forest"]))
    shutil.rmtree("results/features")
    plan = plan_of()
    assert all(map(inspect_results(plan).is_fresh, plan.jobs.of(ProfileDomains)))


@pytest.mark.parametrize("width", [3, 3000])
def test_the_sample_is_bounded_and_has_the_datasets_own_rows(project, monkeypatch, width):
    monkeypatch.setattr(domain_sample, "MOST_ROWS", 230)
    np.savez("toy.npz", **blobs(sizes=(30, 200, 1100), width=width))
    run_here(comparison("toy.npz"), "results/indexes/features/toy/raw.json")
    dataset = Index.read(Path("results/indexes/features/toy/raw.json")).read_dataset()
    sample = domain_sample.read_sample(dataset)
    assert np.bincount(dataset.domain[sample.rows]).tolist() == [30, 100, 100]
    kept = domain_sample.choose_features(width)
    assert len(kept) == min(width, 2048)
    np.testing.assert_array_equal(sample.features, dataset.read_features()[sample.rows][:, kept])
