"""Tables and figures against values worked out here, from stored examples, weights and formulas."""

import math
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from sklearn.metrics import recall_score
from sklearn.svm import LinearSVC

from dgflow.core.store import read_arrays
from dgflow.data.splits import Partitioning
from dgflow.report import finish
from helpers import blobs, config_for, dataset_of, experiment, listing, run_here, run_job

pytestmark = pytest.mark.xdist_group("numbers")
DOMAINS = ["art_painting", "cartoon", "photo", "sketch"]
TARGETS, SEEDS, GRID = DOMAINS[::3], [0, 1], [-4, 0, 4, 8]
METHODS = [
    ("ERM", "proportional"),
    ("WeightingCorrection", "proportional"),
    ("RVP", "proportional"),
]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Synthetic data under the name of PACS, so that the published tables are made."""
    with chdir(folder := tmp_path_factory.mktemp("numbers")):
        np.savez("toy.npz", **blobs(sizes=(40, 60, 90, 50), domains=DOMAINS))
        on = {"datasets": ["pacs"], "held_out": TARGETS}
        trained = on | {"search": {"lr": [0.03, 0.1]}, "keep_weights": True}
        world = {"domain_counts": [3, 10], "domain_sizes": [20], "log2_c": GRID, "dimensions": 3}
        config = config_for(
            "toy.npz",
            experiment("linear", **on),
            experiment(
                "complexity", algorithms=["ERM", "SD"], curve_steps=20, curve_points=5, **trained
            ),
            experiment(
                "variance", methods=[m for m, _ in METHODS], batches=["proportional"], **trained
            ),
            {"study": "simulation", **world},
            seeds=SEEDS,
        )
        config["datasets"] = {"pacs": {"path": "toy.npz"}}
        return folder, run_here(config, "tables", "predictions")


@pytest.fixture(autouse=True)
def plan(finished, monkeypatch):
    monkeypatch.chdir(finished[0])
    return finished[1]


@pytest.fixture
def panels_of(plan, monkeypatch):
    def draw(name):
        drawn = []

        def keep_figure(figure, *_):
            drawn.append(figure)
            return []

        monkeypatch.setattr(finish, "save", keep_figure)
        run_job(plan, plan.jobs.by_output[plan.targets[name][0]])
        return drawn[0].axes

    return draw


def points(axes, label):
    """The (x, y) rows of the line or scatter with this label."""
    (found,) = (each for each in (*axes.lines, *axes.collections) if each.get_label() == label)
    return np.asarray(found.get_xydata() if found in axes.lines else found.get_offsets())


def assert_points(axes, label, x, y):
    np.testing.assert_allclose(points(axes, label), np.column_stack([x, y]), atol=1e-6)


def rights(method, target, seed):
    """The selected network, run by hand: whether it is right on each scored example."""
    corpus = dataset_of("results/features/pacs/raw")
    path = Path(f"results/runs/variance/pacs/raw/{target}/seed{seed}/{'.'.join(method)}.npz")
    header, arrays = read_arrays(path)
    is_test, candidates = corpus.partition(seed, Partitioning()).test, []
    for trial in header["trials"]:
        u, a, v, b = (
            arrays[f"trial{trial['trial']}/{trial['best_step']}/{layer}.{part}"]
            for layer in ("body.0", "head")
            for part in ("weight", "bias")
        )
        right = (np.maximum(0, corpus.read_features() @ u.T + a) @ v.T + b).argmax(
            1
        ) == corpus.label
        sources = [right[corpus.within([d]) & is_test] for d in DOMAINS if d != target]
        validation = round(np.mean([source.mean() for source in sources]), 9)
        candidates.append((validation, trial["trial"], sources, right[corpus.within([target])]))
    return max(candidates, key=lambda candidate: candidate[:2])[2:]


def percents(method, score):
    """By seed and target."""
    found = [[rights(method, target, seed) for target in TARGETS] for seed in SEEDS]
    return 100 * np.array([[score(*pair) for pair in row] for row in found])


def in_distribution(sources, target):
    return np.concatenate(sources).mean()


@pytest.mark.parametrize("method", METHODS, ids=".".join)
def test_variance_accuracy(method):
    table = listing("variance_accuracy_pacs").set_index(["Accuracy", "Method"])
    for name, score in (("in-distribution", in_distribution), ("held-out", lambda _, t: t.mean())):
        grid, row = percents(method, score), table.loc[name, method[0]]
        columns = np.column_stack([grid, grid.mean(axis=1), grid[:, grid.mean(axis=0).argmin()]])
        names = [*TARGETS, "Average", "Worst"]
        assert row[names].tolist() == pytest.approx(columns.mean(axis=0), abs=0.051)
        # The standard error of two values is half their distance.
        errors = abs(columns[0] - columns[1]) / 2
        assert row[[f"{n} ±" for n in names]].tolist() == pytest.approx(errors, abs=0.051)


def test_variance_published():
    table = (
        listing("variance_published_pacs").set_index(["Source", "Method", "Batches"]).sort_index()
    )
    assert len(table.loc["dgflow"]) == 3 and len(table.loc["paper"]) == 5
    for method in METHODS:
        means = percents(method, in_distribution).mean(axis=0)
        assert table.loc["dgflow", *method][TARGETS].tolist() == pytest.approx(means, abs=0.051)
    # Two of the four domains were held out, so only the paper has an average.
    assert table.loc["dgflow"].Average.isna().all()
    paper = table.loc["paper", "VREx", "proportional"]
    columns = [*DOMAINS, "Average"]
    assert paper[columns].tolist() == [20.5, 19.6, 20.5, 36.7, 24.3]
    assert paper[[f"{name} ±" for name in columns]].tolist() == [0.5, 0.2, 0.5, 5.9, 1.7]


@pytest.mark.parametrize(
    ("study", "row", "chosen"),
    [
        ("linear", "instance-wise", "selection == 'instance_wise'"),
        ("complexity", "SD", "algorithm == 'SD'"),
        ("variance", "RVP, proportional", "algorithm == 'RVP'"),
    ],
)
def test_class_accuracy(study, row, chosen):
    runs = pd.read_parquet(f"results/predictions/{study}/pacs/raw.parquet").query(chosen)
    table = listing("class_accuracy_pacs").set_index(["Study", "Held out", "Model"])
    for target in TARGETS:
        seeds = runs[runs.held_out == target].groupby("seed")
        recalls = [recall_score(run.label, run.predicted, average=None) for _, run in seeds]
        found = table.loc[study, target, row][["0", "1", "2"]].tolist()
        assert len(recalls) == 2 and found == pytest.approx(100 * np.mean(recalls, 0), abs=0.051)


@pytest.mark.parametrize("log2_c", GRID)
def test_linear_bound(log2_c):
    corpus, c, each_run = dataset_of("results/features/pacs/raw"), 2.0**log2_c, []
    x, y = corpus.read_features(), corpus.label
    for target, seed in ((target, seed) for target in TARGETS for seed in SEEDS):
        train = corpus.partition(seed, Partitioning()).train & ~corpus.within([target])
        sources = [train & corpus.within([name]) for name in DOMAINS if name != target]
        scores = (
            LinearSVC(C=c / (2 * train.sum()), tol=1e-10)
            .fit(x[train], y[train])
            .decision_function(x)
        )
        ramp = np.clip(1 - (2 * np.eye(3)[y] - 1) * scores, 0, 1).mean(axis=1)
        risk, m = np.mean([ramp[rows].mean() for rows in sources]), min(map(np.sum, sources))
        xb = math.sqrt(c * (np.square(x[train]).sum(axis=1).max() + 1))
        terms = [2 * xb / math.sqrt(3 * m), 2 * xb / math.sqrt(3)]
        terms += [3 * math.sqrt(math.log(2 / 0.05) / (2 * count)) for count in (3 * m, 3)]
        each_run.append([risk, *terms, sum(terms), ramp[corpus.within([target])].mean() - risk])
    row = listing("linear_bound_pacs").set_index("log₂ C").loc[log2_c]
    assert row["Training risk":"Measured gap"].tolist() == pytest.approx(
        np.mean(each_run, 0), abs=2e-3
    )
    assert row.Vacuous == "yes"


def test_linear_curves(panels_of):
    (axes,), means = panels_of("linear_curves"), listing("linear_paths").groupby("log2_c")
    for name in ("seen", "novel"):
        label = "new domain" if name == "novel" else "seen domain"
        assert_points(axes, label, GRID, 100 * means[name].mean())
        assert points(axes, f"best C, {label}")[0, 0] == means[name].mean().idxmax()


def assert_algorithms(axes, runs):
    for name in ("ERM", "SD"):
        own = runs.query("kind == 'selected' and algorithm == @name").groupby("trial")
        assert_points(axes, name, own.complexity.mean(), 100 * own.accuracy.mean())


def test_complexity_tradeoff(panels_of):
    (above, below), runs = panels_of("complexity_tradeoff"), listing("complexity_runs")
    assert_algorithms(above, runs)
    by_domain = runs.query("algorithm == 'SD'").groupby(["trial", "held_out"]).complexity.mean()
    bars = np.array(above.containers[1].lines[2][0].get_segments())
    np.testing.assert_allclose(np.ptp(bars[..., 0], axis=1) / 2, by_domain.groupby("trial").std())
    by_seed = runs.query("algorithm == 'SD'").groupby(["trial", "seed"]).accuracy.mean()
    bars = np.array(above.containers[1].lines[2][1].get_segments())
    # The standard error of two values is half their distance.
    np.testing.assert_allclose(
        np.ptp(bars[..., 1], axis=1), 100 * np.ptp(by_seed.unstack(), axis=1)
    )
    curve = runs.query("kind == 'checkpoint'").groupby("step")
    x, y = curve.complexity.mean(), 100 * curve.accuracy.mean()
    assert_points(below, "ERM checkpoints", x, y)
    assert np.abs(np.interp(x, *points(below, "trend").T) - y).mean() < y.std(ddof=0) / 2


def test_complexity_by_domain(panels_of):
    (*each, average), runs = panels_of("complexity_by_domain_pacs"), listing("complexity_runs")
    assert_algorithms(average, runs)
    for target, axes in zip(TARGETS, each, strict=True):
        assert axes.get_title() == f"Held out: {target}"
        assert_algorithms(axes, runs[runs.held_out == target])


def test_variance_lambda(panels_of):
    trials = listing("trials").query("experiment == 'variance'")
    for axes, score in zip(
        panels_of("variance_lambda"), ("id_accuracy", "ood_accuracy"), strict=True
    ):
        erm = trials.query("algorithm == 'ERM'").groupby(["seed", "trial"])
        for name, batches in METHODS[1:]:
            own = trials[trials.algorithm == name].groupby(["seed", "trial"])
            assert own.lr.mean().tolist() == erm.lr.mean().tolist()
            gains = 100 * (own[score].mean() - erm[score].mean())
            assert_points(axes, f"{name}, {batches}", own["lambda"].mean(), gains)


def test_learning_curves(panels_of):
    chosen, curves = listing("complexity_selected").query("algorithm == 'SD'"), []
    for run in chosen.itertuples():
        folder = Path(f"results/runs/complexity/pacs/raw/{run.held_out}/seed{run.seed}")
        checkpoints = read_arrays(folder / "SD.balanced.npz")[0]["trials"][run.trial]["checkpoints"]
        curves.append([(c["validation"], c["whole"][run.held_out]) for c in checkpoints])
    above, _, below, _ = panels_of("learning_curves_pacs")
    for axes, means in zip((above, below), 100 * np.mean(curves, axis=0).T, strict=True):
        assert_points(axes, "SD", [4, 8, 11], means[1:])


def test_variance_worst_case(panels_of):
    def worst(sources, rho):
        risks, sizes = np.array([(1 - source.mean(), 4 * len(source)) for source in sources]).T
        q0 = sizes / sizes.sum()
        region = [
            {"type": "eq", "fun": lambda q: q.sum() - 1},
            {"type": "ineq", "fun": lambda q: 2 * rho - np.sum((q - q0) ** 2 / q0)},
        ]
        return -minimize(lambda q: -q @ risks, q0, bounds=[(0, 1)] * 3, constraints=region).fun

    for axes, method in zip(panels_of("variance_worst_case"), METHODS[1:], strict=True):
        for shown in (METHODS[0], method):
            for rho, risk in points(axes, ", ".join(shown))[[5, 20]]:
                expected = percents(shown, lambda sources, _, rho=rho: worst(sources, rho)).mean()
                assert 100 * risk == pytest.approx(expected, abs=0.3)


def test_simulation_figures(panels_of):
    paths, counts = listing("simulation_paths"), [3, 10]
    (axes,), at_one = panels_of("simulation_gap"), paths.query("log2_c == 0")
    assert_points(axes, "bound", counts, at_one.groupby("domains").bound.mean())
    assert_points(axes, "true gap", counts, at_one.gap.abs().groupby(at_one.domains).mean())

    best = paths.sort_values("true_risk").groupby(["domains", "seed"]).log2_c.first()
    (axes,) = panels_of("simulation_best_c")
    np.testing.assert_allclose(axes.lines[0].get_ydata(), best.groupby("domains").mean())

    means = 100 * listing("simulation_methods").groupby(["method", "domains"]).mean(
        numeric_only=True
    )
    for axes, score in zip(
        panels_of("simulation_weighting"), ("id_accuracy", "ood_accuracy"), strict=True
    ):
        for name in ("WeightingCorrection", "RVP"):
            assert_points(axes, name, counts, means[score][name] - means[score]["ERM"])
