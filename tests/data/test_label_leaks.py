"""Features that are the label in another form, and honest ones that are not. All are synthetic."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from dgflow.data import feature_sample
from dgflow.data.rows import Rows
from helpers import offered, refusal, surveyed

pytestmark = pytest.mark.usefixtures("project")
MEASURES = ["depth", "speed", "mass"]


def table(labels, gap=1.0):
    """Return three domains, and three measures that rise by `gap` from class to class."""
    noise = np.random.default_rng(1).normal(size=(len(labels), 3))
    domains = np.arange(len(labels)) * 3 // len(labels)
    frame = pd.DataFrame(noise + gap * np.asarray(labels)[:, None], columns=MEASURES)
    return frame.assign(domain=domains, label=labels)


def saved(frame):
    frame.to_csv("t.csv", index=False)
    return "t.csv"


RAIN = np.random.default_rng(0).exponential(size=600)
BINARY = (RAIN > 1).astype(int)
GRADES = np.digitize(RAIN, [0.3, 0.8, 1.6])
IS_MISTAKE = np.arange(600) % 90 == 0
IS_GAP = np.arange(600) % 5 == 0
SKY = np.array(["blue", "grey", "black", "white"])[GRADES]
LEAKS = {
    "a code": (BINARY, {"code": 7 - 5 * BINARY}),
    "a code in another order": (GRADES, {"code": np.array([20, 0, 30, 10])[GRADES]}),
    "a code with mistakes": (BINARY, {"code": BINARY ^ IS_MISTAKE}),
    "a finer code": (BINARY, {"code": np.arange(600) % 9 * 2 + BINARY}),
    "one-hot": (GRADES, {f"is_{name}": grade == GRADES for grade, name in enumerate("abcd")}),
    "one-hot without the first": (GRADES, {"b": GRADES == 1, "c": GRADES == 2, "d": GRADES == 3}),
    "one-hot of two classes": (BINARY, {"wet": BINARY, "dry": 1 - BINARY}),
    "a cut": (BINARY, {"rain": RAIN}),
    "a cut with mistakes": (BINARY ^ IS_MISTAKE, {"rain": RAIN}),
    "a cut in a small table": (BINARY[:80], {"rain": RAIN[:80]}),
    "several cuts": (GRADES, {"rain": RAIN}),
    "outside a band": (np.isin(GRADES, [0, 3]).astype(int), {"rain": RAIN}),
    "in three units": (BINARY, {"mm": RAIN, "inches": RAIN / 25.4, "log": np.log(RAIN)}),
    "two consequences": (BINARY, {"days": BINARY * RAIN, "cost": BINARY * RAIN[::-1]}),
    "a category": (GRADES, {"sky": SKY}),
    "a finer category": (GRADES // 2, {"sky": SKY}),
    "a cut with gaps": (BINARY, {"rain": np.where(IS_GAP, np.nan, RAIN)}),
    "one-hot with gaps": (GRADES, {"storm": np.where(IS_GAP, np.nan, GRADES == 3)}),
    "missing for one of two classes": (BINARY, {"wind": np.where(BINARY, np.nan, RAIN[::-1])}),
    "missing for one of four classes": (GRADES, {"wind": np.where(GRADES, RAIN[::-1], np.nan)}),
    "a category that only one class has": (GRADES, {"cloud": np.where(GRADES == 2, "low", "")}),
}


@pytest.mark.parametrize("name", LEAKS)
def test_the_label_in_another_form_is_named_with_the_setting_that_drops_it(name):
    labels, columns = LEAKS[name]
    (setting,) = offered(refusal(saved(table(labels).assign(**columns))), "ignore_columns")
    assert setting == {"ignore_columns": list(columns)}
    survey = surveyed("t.csv", **setting)
    assert survey.feature_names == MEASURES and not survey.warnings


def test_a_leak_that_is_meant_becomes_a_warning():
    (accept,) = offered(refusal(saved(table(BINARY).assign(rain=RAIN))), "accept")
    for setting in (accept, {"keep_columns": ["Rain"]}):
        assert "'rain' gives the label away" in surveyed("t.csv", **setting).warnings[0]


def test_a_category_with_many_values_for_each_class_is_only_warned_of():
    kinds = np.array(list("abcdefgh"))[np.arange(600) % 4 * 2 + BINARY]
    (warning,) = surveyed(saved(table(BINARY).assign(kind=kinds))).warnings
    assert "'kind' predicts the label" in warning


@pytest.mark.parametrize("rows_per_town", [2, 50])
def test_a_category_that_is_new_in_each_domain_is_no_leak(rows_per_town):
    towns = np.arange(600) // rows_per_town
    frame = table(towns % 2).assign(town=[f"town {number}" for number in towns])
    survey = surveyed(saved(frame), categorical=["town"])
    assert "town" in survey.feature_names and not survey.warnings


def test_only_tomorrows_rainfall_leaks_in_the_weather_table(real_data):
    weather = real_data / "tables/weather.csv.gz"
    message = refusal(weather, columns={"domain": "Location", "label": "RainTomorrow"})
    assert offered(message, "ignore_columns") == [{"ignore_columns": ["RISK_MM"]}]


def test_a_leak_in_an_array_is_named_by_its_position():
    frame = table(BINARY)
    np.savez("t.npz", X=np.c_[frame[MEASURES], BINARY], label=BINARY, domain=frame.domain)
    assert "'column 3' gives the label away" in refusal("t.npz")


def test_a_rare_class_survives_the_sampling(monkeypatch):
    monkeypatch.setattr(feature_sample, "MAX_ROWS_SAMPLED", 200)
    labels = (np.arange(4000) % 200 == 1).astype(int)
    # This test catches every case, but most of its alarms are false.
    screening = (labels == 1) | (np.arange(4000) % 19 == 0)
    message = refusal(saved(table(labels).assign(refund=labels, screening=screening)))
    assert offered(message, "ignore_columns") == [{"ignore_columns": ["refund"]}]


def test_domains_that_take_turns_all_reach_the_sample(monkeypatch):
    monkeypatch.setattr(feature_sample, "MAX_ROWS_SAMPLED", 200)
    labels = np.sort(BINARY)
    frame = table(labels).assign(domain=np.arange(600) % 2, code=labels)
    assert "'code' gives the label away" in refusal(saved(frame))


def sample_of(labels, width):
    """Return the sample of rows that each hold their own position."""
    sample = feature_sample.FeatureSample()
    for positions in np.array_split(np.arange(len(labels)), 10):
        names = labels[positions].astype(str).astype(object)
        features = np.float32(positions)[:, None].repeat(width, axis=1)
        sample.add(Rows(domain=names, label=names, id=names, group=names, features=features))
    return sample


def test_the_sample_stays_small_and_its_weights_add_up_to_the_table():
    sample = sample_of(np.arange(10_000) % 7, width=1000)
    assert sample.features.size <= feature_sample.VALUES_SAMPLED
    assert np.bincount(sample.labels).min() > 100
    assert sample.weights.sum() == pytest.approx(10_000, rel=0.1)
    assert (sample.domains.astype(int) == sample.features[:, 0] % 7).all()


def test_a_small_table_is_sampled_whole():
    sample = sample_of(np.arange(2000) % 7, width=1000)
    assert sample.features[:, 0].tolist() == list(range(2000))


PATIENTS = np.arange(600) // 50
HONEST = {
    "a tiny table": table(np.arange(12) % 2).assign(smokes=np.arange(12) % 2),
    "a few groups": table(PATIENTS % 2).assign(group=PATIENTS, sex=PATIENTS % 2),
    "a value for each patient": table(PATIENTS % 2).assign(height=150 + PATIENTS**2 / 4),
    "one good measure": table(BINARY).assign(depth=table(BINARY, gap=3).depth),
    "nearly separate classes": table(BINARY, gap=4),
    "separate classes": table(GRADES, gap=20),
    "gaps at random": table(BINARY).assign(wind=np.where(IS_GAP, np.nan, RAIN[::-1])),
    "a column that one domain lacks": table(BINARY).assign(
        wind=np.r_[RAIN[:199:-1], [np.nan] * 200]
    ),
    "a rare test that is always right": table(BINARY).assign(test=np.where(IS_GAP, BINARY, np.nan)),
}


@pytest.mark.parametrize("name", HONEST)
def test_honest_tables_are_read(name):
    survey = surveyed(saved(HONEST[name]))
    assert survey.width >= 3
    assert not any("label" in warning for warning in survey.warnings)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_easy_textbook_data_are_read(name):
    data = getattr(datasets, f"load_{name}")(as_frame=True)
    frame = data.data.assign(label=data.target, domain=data.data.index % 3)
    assert surveyed(saved(frame)).feature_names == list(data.data)
