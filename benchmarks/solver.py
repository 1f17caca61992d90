"""The path over 21 values of C."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from cyanure.estimators import Classifier
from numpy.typing import NDArray
from sklearn.svm import LinearSVC

from benchmarks.harness import CS, Data, RealData, Rows, gaussian_classes, require, timed
from dgflow import svc_path
from dgflow.data.example import Reading
from dgflow.data.readers import mnist

COLUMNS = (
    "Data",
    "Peer",
    "Peer (s)",
    "dgflow (s)",
    "Ratio",
    "dgflow's objective over the peer's, at most",
)

Weights = NDArray[np.float64]
"""Of shape (classes, features + 1), the intercept last."""
Peer = Callable[[Data], Iterator[Weights]]


def liblinear(data: Data, dual: bool | str) -> Iterator[Weights]:
    for c in CS:
        model = LinearSVC(C=c / (2 * len(data[0])), dual=dual, random_state=0).fit(*data)
        yield np.column_stack([model.coef_, model.intercept_])


def cyanure(data: Data) -> Iterator[Weights]:
    # It minimises the mean of half the squared hinge, plus λ/2 ‖w‖²; its own intercept is free.
    x = np.column_stack([data[0], np.ones(len(data[0]), np.float32)])
    labels = np.unique(data[1], return_inverse=True)[1]
    options = {"fit_intercept": False, "warm_start": True, "n_threads": 1, "verbose": False}
    model = Classifier(loss="sqhinge", penalty="l2", multi_class="ovr", tol=1e-5, **options)
    for c in CS:
        model.lambda_1 = 1 / c
        yield np.array(model.fit(x, labels).coef_.T, np.float64)


def objective(data: Data, c: float, weights: Weights) -> float:
    x, y = data
    signs = np.where(y[:, None] == np.unique(y), 1, -1)
    slack = np.maximum(0, 1 - signs * (x @ weights[:, :-1].T + weights[:, -1]))
    return float(c / len(x) * np.sum(slack**2) + np.sum(weights**2))


def counts() -> Data:
    rng = np.random.default_rng(0)
    y, rates = (
        rng.integers(7, size=5000),
        np.exp(rng.normal(0, 1.2, 500) + rng.normal(0, 0.25, (7, 500))),
    )
    return rng.poisson(rates[y] * rng.lognormal(0, 0.5, (5000, 1))).astype(np.float32), y


def rotated_mnist(real: RealData) -> Data:
    pixels, labels = mnist.idx_digits([real / f"mnist/{name}.gz" for name in mnist.IDX_NAMES])
    examples = list(mnist.rotate((pixels[:11_700], labels[:11_700]), Reading()))
    x = np.stack([np.frombuffer(e.load(real / "mnist")[-784:], np.uint8) for e in examples])
    return np.divide(x, 255, dtype=np.float32), np.array([example.label for example in examples])


def pacs(real: RealData) -> Data:
    stored = np.load(real / "pacs_resnet18_a1.npz")
    rows = np.random.default_rng(0).permutation(len(stored["X"]))[:6400]
    return stored["X"][rows].astype(np.float32), stored["label"][rows]


def fastest(
    data: Data, peers: dict[str, Peer], patience: float
) -> tuple[str, float, list[Weights]]:
    """Always advances the peer that has used least time, so that the slower need not finish."""
    paths = {name: peer(data) for name, peer in peers.items()}
    seconds, found = dict.fromkeys(peers, 0.0), dict[str, Any]({name: [] for name in peers})
    while True:
        name = min(seconds, key=seconds.__getitem__)
        if len(found[name]) == len(CS) or seconds[name] > patience:
            return name, seconds[name], found[name]
        taken, weights = timed(partial(next, paths[name]))
        seconds[name] += taken
        found[name].append(weights)


def excess_on_one_class(data: Data, ours: Sequence[Weights]) -> float:
    """At every C, for when a peer has no time for all classes. Their problems are independent."""
    x, is_first = data[0], data[1] == np.unique(data[1])[0]
    theirs = liblinear((x, is_first), dual=False)
    return max(
        objective((x, is_first), c, np.stack([-own[0], own[0]]))
        / objective((x, is_first), c, np.stack([-peer[0], peer[0]]))
        - 1
        for c, own, peer in zip(CS, ours, theirs, strict=True)
    )


def compare(title: str, data: Data, *races: dict[str, Peer], patience: float = np.inf) -> Rows:
    """Peers are stopped after `patience` seconds each, and the ratio is then a lower bound."""
    with warnings.catch_warnings(action="error"):  # Not converging is a failure.
        runs = [timed(lambda: svc_path(*data, CS)) for _ in range(3)]
    taken, (coef, intercept) = sorted(runs, key=lambda run: run[0])[1]
    ours = [np.column_stack(weights) for weights in zip(coef, intercept, strict=True)]
    for peers in races:
        with warnings.catch_warnings(action="ignore"):
            name, seconds, found = fastest(data, peers, patience)
        excess = max(
            objective(data, c, own) / objective(data, c, peer) - 1
            for c, own, peer in zip(CS, ours, found, strict=False)
        )
        over = ""
        if len(found) < len(CS):
            name, over = f"{name}, stopped after {len(found)} values", "over "
            excess = max(excess, excess_on_one_class(data, ours))
        require(excess < 1e-5, f"{title}: the objective exceeds {name}'s by {excess:.1e}")
        shape = f"{len(data[0]):,} × {data[0].shape[1]:,}, {len(coef[0])} classes"
        times = [f"{over}{seconds:.1f}", f"{taken:.2f}", f"{over}{seconds / taken:.1f}×"]
        yield [f"{title}, {shape}", name, *times, f"{excess:.0e}"]


def run(real: RealData) -> Rows:
    either: dict[str, Peer] = {
        "`LinearSVC`, primal": partial(liblinear, dual=False),
        "`LinearSVC`, dual": partial(liblinear, dual=True),
    }
    yield from compare("Synthetic counts", counts(), either)
    yield from compare("Synthetic", gaussian_classes(1000, 4096, 7, 0.08), either)
    yield from compare("Synthetic", gaussian_classes(10_000, 768, 65, 0.2), either, patience=100)
    as_it_comes: dict[str, Peer] = {"`LinearSVC`": partial(liblinear, dual="auto")}
    yield from compare("PACS features", pacs(real), as_it_comes, {"cyanure": cyanure})
    yield from compare("RotatedMNIST", rotated_mnist(real), as_it_comes, {"cyanure": cyanure})
