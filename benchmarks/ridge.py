"""Ridge regression's search over 21 values of C, beside scikit-learn's, in seconds of CPU time."""

import time
from collections.abc import Callable, Iterator, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut

from benchmarks.harness import RealData, Rows, require
from dgflow.evaluation.cross_validation import leave_one_group_out
from dgflow.evaluation.selection import select
from dgflow.evaluation.tasks import Regression
from dgflow.methods.cross_validated import Examples
from dgflow.methods.fitting import run_search
from dgflow.methods.linear import LinearSearch
from dgflow.svc.path import Svc

COLUMNS = ("Data", "Shape", "Domains", "GridSearchCV (s)", "dgflow (s)", "Ratio", "Both chose")
DEFAULT_LOG2_C = range(-10, 11)
# The values of tf-idf are small, so its best C is large.
TEXT_LOG2_C = range(21)
# A search is repeated until it has reached both of these, since a short one is hard to time.
MIN_REPEATS = 3
MIN_SECONDS = 2
# The peer has one α for all folds, while dgflow's follows each fold's number of examples.
ERROR_TOLERANCE = 0.01


class Problem(NamedTuple):
    """A dataset with a numeric label, and the grid to search. The features may be sparse."""

    title: str
    features: NDArray[np.float32]
    labels: NDArray[np.float64]
    domains: NDArray[np.intp]
    log2_c: Sequence[int]


class Outcome(NamedTuple):
    """The mean MAE on left-out domains at each C, and the index of the C that was chosen."""

    errors: NDArray[np.float64]
    chosen: int


def run(test_data: RealData) -> Rows:
    """Yield one row for each dataset."""
    for problem in load_problems(test_data):
        our_seconds, ours = time_search(search_with_dgflow, problem)
        peer_seconds, theirs = time_search(search_with_scikit_learn, problem)
        require(ours.chosen == theirs.chosen, f"the choice of C on {problem.title}")
        errors_agree = np.allclose(ours.errors, theirs.errors, rtol=ERROR_TOLERANCE, atol=0)
        require(errors_agree, f"the validation errors on {problem.title}")
        n_rows, n_columns = problem.features.shape
        yield [
            problem.title,
            f"{n_rows:,} × {n_columns:,}",
            str(problem.domains.max() + 1),
            f"{peer_seconds:.2f}",
            f"{our_seconds:.3f}",
            f"{peer_seconds / our_seconds:.0f}×",
            f"log₂ C = {problem.log2_c[ours.chosen]}",
        ]


def time_search(search: Callable[[Problem], Outcome], problem: Problem) -> tuple[float, Outcome]:
    """Return the median CPU time of a search, which other work on the machine hardly affects."""
    seconds: list[float] = []
    while len(seconds) < MIN_REPEATS or sum(seconds) < MIN_SECONDS:
        start = time.process_time()
        outcome = search(problem)
        seconds.append(time.process_time() - start)
    return median(seconds), outcome


def search_with_dgflow(problem: Problem) -> Outcome:
    """Cross-validate every metric, select and refit, as a job of the method `linear` does."""
    task = Regression()
    examples = Examples(problem.features, problem.labels, task)
    search = LinearSearch(examples, problem.log2_c, Svc(), can_widen=False)
    rows = np.arange(len(problem.labels))
    folds = leave_one_group_out(rows, problem.domains)
    tried = run_search(search, folds, task.metrics, problem.domains)
    validations = [configuration.validation for configuration, _ in tried]
    chosen = select(validations, task.default_metric)
    next(search.fit(rows, [tried[chosen].configuration]))
    return Outcome(np.array([validation["mae"] for validation in validations]), chosen)


def search_with_scikit_learn(problem: Problem) -> Outcome:
    """Do the same for MAE alone, with α = n / C for the mean number n of training examples."""
    n_domains = problem.domains.max() + 1
    n_training_examples = len(problem.labels) * (n_domains - 1) / n_domains
    grid = {"alpha": n_training_examples / 2.0 ** np.array(problem.log2_c)}
    search = GridSearchCV(Ridge(), grid, cv=LeaveOneGroupOut(), scoring="neg_mean_absolute_error")
    search.fit(problem.features, problem.labels, groups=problem.domains)
    return Outcome(-search.cv_results_["mean_test_score"], search.best_index_)


def load_problems(test_data: RealData) -> Iterator[Problem]:
    """Yield three tables, and two wide sets of features whose label is a sentiment of 0 or 1."""
    leaks = ["casual", "registered", "instant", "dteday"]
    yield load_table(test_data, "bike", domain="season", label="cnt", ignored=leaks)
    yield load_table(test_data, "ames", domain="Neighborhood", label="Sale_Price")
    yield load_table(
        test_data, "parkinsons", domain="subject#", label="total_UPDRS", ignored=["motor_UPDRS"]
    )

    reviews = pd.read_csv(test_data.path("text/reviews.csv.gz"))
    labels = pd.factorize(reviews["label"], sort=True)[0].astype(np.float64)
    domains = pd.factorize(reviews["domain"])[0]
    tfidf = TfidfVectorizer(dtype=np.float32).fit_transform(reviews["text"])
    yield Problem("reviews, sparse tf-idf", tfidf, labels, domains, TEXT_LOG2_C)

    every_sixth = slice(None, None, 6)
    vectorizer = TfidfVectorizer(dtype=np.float32, max_features=4096)
    dense = vectorizer.fit_transform(reviews["text"][every_sixth]).toarray()
    title = "a sixth of them, dense"
    yield Problem(title, dense, labels[every_sixth], domains[every_sixth], TEXT_LOG2_C)


def load_table(
    test_data: RealData, name: str, domain: str, label: str, ignored: Sequence[str] = ()
) -> Problem:
    """Return a table with its numbers standardised, and its categories one-hot encoded."""
    table = pd.read_csv(test_data.path(f"tables/{name}.csv.gz")).drop(columns=list(ignored))
    domains = pd.factorize(table.pop(domain))[0]
    labels = table.pop(label).to_numpy(np.float64)
    numbers = table.select_dtypes("number")
    table[numbers.columns] = (numbers - numbers.mean()) / numbers.std()
    features = np.ascontiguousarray(pd.get_dummies(table).to_numpy(np.float32))
    return Problem(name, features, labels, domains, DEFAULT_LOG2_C)
