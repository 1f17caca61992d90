"""Decision rules, the repair of shifted probabilities, and collapse. All data are synthetic."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score, recall_score

from dgflow.evaluation.collapse import remedy
from dgflow.evaluation.decision import Decision, fit_decision, has_collapsed
from dgflow.evaluation.metrics import METRICS, Outputs
from dgflow.evaluation.recalibration import fit_recalibration
from helpers import CLASSIFICATION_METRICS

RARE = [1900, 100]
SKEWED = [1500, 300, 120, 60]


def draw(counts, seed, gaps=1.5):
    """Return Gaussian features around one mean for each class, their labels, and the means."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    means = gaps * np.eye(len(counts))
    return means[labels] + rng.normal(size=(len(labels), len(counts))), labels, means


def true_outputs(counts, seed, gaps=1.5, biases=0):
    """Return the exact posterior probabilities, apart from any `biases`, in three groups."""
    features, labels, means = draw(counts, seed, gaps)
    logits = features @ means.T - (means**2).sum(axis=1) / 2 + np.log(counts)
    return Outputs(labels, softmax(logits + biases, axis=1), np.arange(len(labels)) % 3)


def worst_recall(labels, predicted):
    return recall_score(labels, predicted, average=None).min()


def macro_f1(labels, predicted):
    return f1_score(labels, predicted, average="macro")


REFERENCES = {
    "balanced_accuracy": balanced_accuracy_score,
    "macro_f1": macro_f1,
    "worst_class": worst_recall,
}


@pytest.mark.parametrize("counts", [RARE, SKEWED], ids=["two classes", "four classes"])
@pytest.mark.parametrize("name", REFERENCES)
def test_a_shifted_model_is_as_good_as_a_plain_or_a_class_weighted_one(counts, name):
    score = REFERENCES[name]
    new_features, new_labels, _ = draw(10 * np.array(counts), seed=99)
    scores = []
    for seed in range(4):
        features, labels, _ = draw(counts, seed)
        plain = LogisticRegression().fit(features, labels)
        weighted = LogisticRegression(class_weight="balanced").fit(features, labels)
        held_back, held_back_labels, _ = draw(np.array(counts) // 4, seed + 10)
        groups = np.arange(len(held_back)) % 2
        validation = Outputs(held_back_labels, plain.predict_proba(held_back), groups)
        decision = fit_decision(validation, counts, METRICS[name])
        predictions = [
            decision.predict(plain.predict_proba(new_features)),
            plain.predict(new_features),
            weighted.predict(new_features),
        ]
        scores.append([score(new_labels, predicted) for predicted in predictions])
    shifted, *references = np.mean(scores, axis=0)
    assert shifted > max(references) - (0.03 if name == "worst_class" else 0.01)


def test_a_model_that_weighs_classes_itself_is_not_shifted_twice():
    counts = [1500, 500]
    validation = true_outputs(counts, seed=0, biases=-np.log(counts))
    decision = fit_decision(validation, counts, METRICS["balanced_accuracy"])
    labels, probabilities, _ = true_outputs([15000, 5000], seed=1, biases=-np.log(counts))
    best = balanced_accuracy_score(labels, probabilities.argmax(axis=1))
    assert balanced_accuracy_score(labels, decision.predict(probabilities)) > best - 0.005


@pytest.mark.parametrize("name", ["balanced_accuracy", "macro_f1", "auroc", "log_loss"])
def test_a_sound_model_of_equal_classes_is_left_alone_however_few_examples_validate(name):
    counts = [8, 8, 8]
    decisions = [
        fit_decision(true_outputs(counts, seed), counts, METRICS[name]) for seed in range(100)
    ]
    assert sum(decision != Decision() for decision in decisions) <= 3


def test_worst_class_favours_a_hard_class_among_equally_many():
    counts = [500, 500, 500, 500]
    gaps = np.array([0, 1.5, 1.5, 1.5])
    decision = fit_decision(true_outputs(counts, 0, gaps), counts, METRICS["worst_class"])
    labels, probabilities, _ = true_outputs([5000] * 4, 1, gaps)
    before = worst_recall(labels, probabilities.argmax(axis=1))
    assert worst_recall(labels, decision.predict(probabilities)) > before + 0.05


def test_accuracy_changes_no_model():
    validation = true_outputs(RARE, seed=0, biases=[5, 0])
    assert fit_decision(validation, RARE, METRICS["accuracy"]) == Decision()


@pytest.mark.parametrize("name", CLASSIFICATION_METRICS)
@pytest.mark.parametrize("row", [[0.95, 0.05], [np.nan, np.nan]], ids=["constant", "diverged"])
def test_a_model_that_ignores_its_input_is_left_alone(name, row):
    validation = true_outputs(RARE, seed=0)._replace(probabilities=np.tile(row, (2000, 1)))
    assert fit_decision(validation, RARE, METRICS[name]) == Decision()


def test_the_repair_of_two_classes_is_platts_logistic_regression():
    labels, probabilities, _ = true_outputs([1000, 1000], seed=0, biases=[6, 0])
    slope, biases = fit_recalibration(labels, probabilities)
    log_odds = np.diff(np.log(probabilities))
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(log_odds, labels)
    assert slope == pytest.approx(expected.coef_.item(), rel=0.01)
    assert biases[1] - biases[0] == pytest.approx(expected.intercept_.item(), rel=0.01)


def test_the_repair_recovers_the_true_probabilities_and_leaves_an_unseen_class_impossible():
    counts = [1000, 1000, 1000]
    truth = true_outputs(counts, seed=0).probabilities
    validation = true_outputs(counts, seed=0, biases=[4, 0, -3])
    padded = np.pad(validation.probabilities, [(0, 0), (0, 1)])
    validation = validation._replace(probabilities=padded)
    repaired = fit_decision(validation, [*counts, 0], METRICS["log_loss"]).repair(padded)
    np.testing.assert_allclose(repaired[:, :3], truth, atol=0.05)
    assert not repaired[:, 3].any()


def test_auroc_gets_useful_labels_where_no_example_is_likely_to_be_rare():
    labels, probabilities, groups = true_outputs(RARE, seed=0, gaps=0.5)
    decision = fit_decision(Outputs(labels, probabilities, groups), RARE, METRICS["auroc"])
    assert balanced_accuracy_score(labels, probabilities.argmax(axis=1)) < 0.51
    assert balanced_accuracy_score(labels, decision.predict(probabilities)) > 0.6
    np.testing.assert_array_equal(decision.repair(probabilities), probabilities)


@pytest.mark.parametrize(
    ("n_rare", "n_predicted_rare", "expected"),
    [(500, 0, True), (500, 40, True), (50, 4, True), (50, 10, False), (2, 2, False), (0, 0, False)],
)
def test_collapse_is_judged_against_how_much_the_labels_vary(n_rare, n_predicted_rare, expected):
    rows = np.arange(1000)
    assert has_collapsed(rows < n_rare, rows < n_predicted_rare) == expected


def test_a_collapse_has_a_remedy_unless_the_outputs_are_all_alike():
    outputs = true_outputs([5, 5], seed=0, biases=[20, 0])
    predicted = remedy(outputs, METRICS["accuracy"]).predict(outputs.probabilities)
    assert np.mean(predicted == outputs.labels) >= 0.7
    alike = outputs._replace(probabilities=np.tile([0.6, 0.4], (10, 1)))
    assert remedy(alike, METRICS["accuracy"]) is None
