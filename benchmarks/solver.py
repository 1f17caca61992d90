"""The linear SVM's regularisation path over 21 values of C, against liblinear and cyanure."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.svm import LinearSVC

from benchmarks.harness import C_VALUES, LabelledData, RealData, Rows, gaussian_classes, require
from dgflow import svc_path
from dgflow.core.timing import Timed, timed
from dgflow.data.example import Reading
from dgflow.data.readers import mnist

COLUMNS = (
    "Data",
    "Peer",
    "Peer (s)",
    "dgflow (s)",
    "Ratio",
    "Excess in the objective",
)
MAX_RELATIVE_EXCESS = 1e-5
MNIST_PIXELS = 28 * 28

Weights = NDArray[np.float64]
"""A model is a matrix of shape (classes, features + 1), whose last column is the intercept."""
Peer = Callable[[LabelledData], Iterator[Weights]]
"""A peer fits a model for each of `C_VALUES` in turn."""


@dataclass
class PeerRun:
    """A peer's progress along the path."""

    name: str
    remaining: Iterator[Weights]
    models: list[Weights] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def is_finished(self) -> bool:
        return len(self.models) == len(C_VALUES)

    def fit_next(self) -> None:
        """Fit the model for the next value of C."""
        seconds, model = timed(lambda: next(self.remaining))
        self.seconds += seconds
        self.models.append(model)


def run(test_data: RealData) -> Rows:
    """Yield one row for each dataset and each group of peers."""
    primal_or_dual: dict[str, Peer] = {
        "`LinearSVC`, primal": partial(fit_liblinear, dual=False),
        "`LinearSVC`, dual": partial(fit_liblinear, dual=True),
    }
    yield from compare("Synthetic counts", make_counts(), [primal_or_dual])
    wide = gaussian_classes(1000, n_features=4096, n_classes=7, separation=0.08)
    yield from compare("Synthetic", wide, [primal_or_dual])
    many_classes = gaussian_classes(10_000, n_features=768, n_classes=65, separation=0.2)
    yield from compare("Synthetic", many_classes, [primal_or_dual], time_limit=100)
    narrow = gaussian_classes(15_000, n_features=20, n_classes=1000, separation=1.0)
    yield from compare("Synthetic", narrow, [primal_or_dual], peer_classes=50)
    yield from compare("Word counts of reviews", load_word_counts(test_data), [primal_or_dual])

    each_library: list[dict[str, Peer]] = [
        {"`LinearSVC`": partial(fit_liblinear, dual="auto")},
        {"cyanure": fit_cyanure},
    ]
    yield from compare("PACS features", load_pacs(test_data), each_library)
    yield from compare("RotatedMNIST", load_rotated_mnist(test_data), each_library)


def compare(
    title: str,
    data: LabelledData,
    peer_groups: Sequence[dict[str, Peer]],
    time_limit: float = np.inf,
    peer_classes: int | None = None,
) -> Rows:
    """Yield a row that compares dgflow with the fastest peer of each group.

    A peer is stopped after `time_limit` seconds, and the speed-up is then a lower bound. If
    `peer_classes` is given, the peers fit only that many classes, and their time is scaled up.
    """
    our_seconds, our_models = time_dgflow(data)
    n_rows, n_features = data.x.shape
    n_classes = len(our_models[0])
    description = f"{title}, {n_rows:,} × {n_features:,}, {n_classes} classes"

    peer_data = data
    n_compared = n_classes
    if peer_classes:
        # Each class is a problem of its own on all rows. The last is made of all the other classes.
        peer_data = LabelledData(data.x, np.minimum(data.y, peer_classes - 1))
        n_compared = peer_classes - 1

    for peers in peer_groups:
        with warnings.catch_warnings(action="ignore"):
            peer = race(peer_data, peers, time_limit)
        excess = max_excess(data, our_models, peer.models, n_compared)
        name = peer.name
        prefix = ""
        if peer_classes:
            name += f", extrapolated from {peer_classes} classes"
            peer.seconds *= n_classes / peer_classes
        if not peer.is_finished:
            name += f", stopped after {len(peer.models)} values"
            prefix = "over "
            excess = max(excess, max_excess_on_first_class(data, our_models))
        require(
            excess < MAX_RELATIVE_EXCESS, f"{title}: the objective exceeds {name}'s by {excess:.1e}"
        )
        yield [
            description,
            name,
            f"{prefix}{peer.seconds:.1f}",
            f"{our_seconds:.2f}",
            f"{prefix}{peer.seconds / our_seconds:.1f}×",
            f"{excess:.0e}",
        ]


def time_dgflow(data: LabelledData) -> Timed[list[Weights]]:
    """Fit the whole path three times, and return the median time with the models."""
    # A warning that the solver has not converged is a failure.
    with warnings.catch_warnings(action="error"):
        runs = [timed(lambda: svc_path(data.x, data.y, C_VALUES)) for _ in range(3)]
    _, median_run, _ = sorted(runs, key=lambda run: run.seconds)
    coefs, intercepts = median_run.result
    models = [np.column_stack(parts) for parts in zip(coefs, intercepts, strict=True)]
    return Timed(median_run.seconds, models)


def race(data: LabelledData, peers: dict[str, Peer], time_limit: float) -> PeerRun:
    """Return the run of the fastest peer.

    The peer that has used the least time always goes next, so the slower ones need not finish.
    """
    runs = [PeerRun(name, fit(data)) for name, fit in peers.items()]
    while True:
        leader = min(runs, key=lambda run: run.seconds)
        if leader.is_finished or leader.seconds > time_limit:
            return leader
        leader.fit_next()


def fit_liblinear(data: LabelledData, dual: bool | str) -> Iterator[Weights]:
    """Yield scikit-learn's model for each value of C."""
    for c in C_VALUES:
        model = LinearSVC(C=c / (2 * len(data.x)), dual=dual, random_state=0).fit(data.x, data.y)
        yield np.column_stack([model.coef_, model.intercept_])


def fit_cyanure(data: LabelledData) -> Iterator[Weights]:
    """Yield cyanure's model for each value of C, starting each fit from the one before."""
    from cyanure.estimators import Classifier

    # cyanure does not penalise its own intercept, so a constant feature takes its place.
    x = np.column_stack([data.x, np.ones(len(data.x), np.float32)])
    _, class_codes = np.unique(data.y, return_inverse=True)
    model = Classifier(
        loss="sqhinge",
        penalty="l2",
        multi_class="ovr",
        tol=1e-5,
        fit_intercept=False,
        warm_start=True,
        n_threads=1,
        verbose=False,
    )
    for c in C_VALUES:
        # It minimises the mean of half the squared hinge loss, plus λ/2 ‖w‖².
        model.lambda_1 = 1 / c
        yield np.array(model.fit(x, class_codes).coef_.T, np.float64)


def objective(data: LabelledData, c: float, weights: Weights) -> float:
    """Return C times the mean one-versus-rest squared hinge loss, plus the squared weights.

    The weights may be those of only the first few classes.
    """
    signs = np.where(data.y[:, None] == np.unique(data.y)[: len(weights)], 1, -1)
    scores = data.x @ weights[:, :-1].T + weights[:, -1]
    slack = np.maximum(0, 1 - signs * scores)
    return float(c / len(data.x) * np.sum(slack**2) + np.sum(weights**2))


def max_excess(
    data: LabelledData,
    our_models: Sequence[Weights],
    peer_models: Sequence[Weights],
    n_classes: int,
) -> float:
    """Return the most by which dgflow's objective exceeds the peer's, as a fraction of it.

    The objective is summed over the first `n_classes` classes.
    """
    excesses = []
    # A peer that was stopped has fewer models.
    for c, our_model, peer_model in zip(C_VALUES, our_models, peer_models, strict=False):
        our_objective = objective(data, c, our_model[:n_classes])
        excesses.append(our_objective / objective(data, c, peer_model[:n_classes]) - 1)
    return max(excesses)


def max_excess_on_first_class(data: LabelledData, our_models: Sequence[Weights]) -> float:
    """Return `max_excess` over the whole path, for the first class against the rest.

    Each class is an independent problem, so this checks dgflow when a peer is too slow for all.
    """
    binary_data = LabelledData(data.x, data.y == np.unique(data.y)[0])

    def as_two_classes(model: Weights) -> Weights:
        return np.stack([-model[0], model[0]])

    our_binary = [as_two_classes(model) for model in our_models]
    peer_binary = [as_two_classes(model) for model in fit_liblinear(binary_data, dual=False)]
    return max_excess(binary_data, our_binary, peer_binary, n_classes=2)


def make_counts(n_rows: int = 5000, n_features: int = 500, n_classes: int = 7) -> LabelledData:
    """Return unscaled Poisson counts, like word counts, which make a badly conditioned problem."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    base_log_rates = rng.normal(0, 1.2, n_features)
    class_effects = rng.normal(0, 0.25, (n_classes, n_features))
    rates = np.exp(base_log_rates + class_effects)
    row_scales = rng.lognormal(0, 0.5, (n_rows, 1))
    return LabelledData(rng.poisson(rates[y] * row_scales).astype(np.float32), y)


def load_word_counts(test_data: RealData, n_words: int = 800) -> LabelledData:
    """Return the reviews' unscaled counts of their commonest words, labelled by their domain."""
    reviews = pd.read_csv(test_data.path("text/reviews.csv.gz"))
    counts = CountVectorizer(max_features=n_words, dtype=np.float32).fit_transform(reviews["text"])
    return LabelledData(counts.toarray(), reviews["domain"].to_numpy(str))


def load_rotated_mnist(test_data: RealData, n_rows: int = 11_700) -> LabelledData:
    """Return the pixels of rotated digits, scaled to between 0 and 1."""
    files = [test_data.path(f"mnist/{name}.gz") for name in mnist.IDX_NAMES]
    images, labels = mnist.idx_digits(files)
    examples = list(mnist.rotate((images[:n_rows], labels[:n_rows]), Reading()))

    folder = test_data.path("mnist")
    # Each example is an uncompressed image file, which ends with its pixels.
    pixels = [np.frombuffer(example.load(folder)[-MNIST_PIXELS:], np.uint8) for example in examples]
    x = np.divide(np.stack(pixels), 255, dtype=np.float32)
    return LabelledData(x, np.array([example.label for example in examples]))


def load_pacs(test_data: RealData, n_rows: int = 6400) -> LabelledData:
    """Return the ResNet-18 features of a random sample of PACS."""
    arrays = np.load(test_data.path("pacs_resnet18_a1.npz"))
    rows = np.random.default_rng(0).permutation(len(arrays["X"]))[:n_rows]
    return LabelledData(arrays["X"][rows].astype(np.float32), arrays["label"][rows])
