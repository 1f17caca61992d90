"""Prints the tables of docs/explanation/results-by-data.md."""

import pandas as pd

from generated_tables.markdown import print_table, read_result

TABLE_METHODS = ["constant", "linear", "boosting", "forest", "ERM", "ensemble"]
CLASSIFICATION_TABLES = ["heart", "weather", "diabetes"]
TEXT_DATASETS = ["reviews", "sentences"]

# Each regression table's errors are in its label's units, and so need their own number format.
MAE_FORMATS = {"bike": ".1f", "ames": ",.0f", "parkinsons": ".2f"}


def classification() -> None:
    """Print each method's mean accuracy on the held-out domains of three tables."""
    accuracies = read_result("peers/scores").pivot_table("accuracy", "dataset", "model")
    rows = [
        [dataset, *map(_format_percent, accuracies.loc[dataset, TABLE_METHODS])]
        for dataset in CLASSIFICATION_TABLES
    ]
    print_table(["Table", *map(_as_code, TABLE_METHODS)], rows)


def regression() -> None:
    """Print each method's MAE on the held-out domains of three tables."""
    errors = read_result("regression/leaderboard").pivot_table("score", "dataset", "method")
    rows = [
        [dataset, *(format(error, number_format) for error in errors.loc[dataset, TABLE_METHODS])]
        for dataset, number_format in MAE_FORMATS.items()
    ]
    print_table(["Table", *map(_as_code, TABLE_METHODS)], rows)


def regression_peers() -> None:
    """Print the MAE of dgflow's recommended model beside those of AutoGluon and CatBoost."""
    errors = read_result("peers/regression_scores").pivot_table("mae", "dataset", "model")
    recommended = read_result("regression/leaderboard", index_col="dataset").query("recommended")
    rows = []
    for dataset, number_format in MAE_FORMATS.items():
        method = recommended.loc[dataset, "method"]
        scores = errors.loc[dataset, ["AutoGluon", "CatBoost", method]]
        formatted_scores = [format(score, number_format) for score in scores]
        rows.append([dataset, *formatted_scores, _as_code(method)])
    print_table(["Table", "AutoGluon", "CatBoost", "dgflow", "Recommended"], rows)


def coverage() -> None:
    """Print how often the recommended model's prediction interval held the true value."""
    rows = []
    for dataset in MAE_FORMATS:
        errors = read_result(f"regression/model_errors_{dataset}", index_col="Domain")
        by_domain = errors["Coverage (%)"]
        rows.append([dataset, f"{by_domain['Average']:.1f}", f"{by_domain.min():.1f}"])
    print_table(["Table", "Mean coverage (%)", "Worst domain (%)"], rows)


def text_defaults() -> None:
    """Print the accuracies of the default candidates for text, and of scikit-learn's baseline."""
    leaderboard = read_result("text/leaderboard")
    baseline = read_result("text/baseline").rename(columns={"accuracy": "score"})
    rows = [
        _text_row("dgflow's recommended model", leaderboard.query("recommended")),
        _candidate_row(leaderboard, "linear", "e5_small"),
        _text_row("`ensemble`", leaderboard.query("method == 'ensemble'")),
        _candidate_row(leaderboard, "linear", "tfidf"),
        _text_row("scikit-learn's tf-idf and logistic regression", baseline),
    ]
    print_table(["Model", *TEXT_DATASETS], rows)


def text_backbones() -> None:
    """Print the accuracies of the candidates among which the defaults for text were chosen."""
    leaderboard = read_result("text_backbones/leaderboard")
    backbones = ["e5_small", "e5_small+minilm", "minilm", "tfidf"]
    rows = [_candidate_row(leaderboard, "linear", backbone) for backbone in backbones]
    rows.append(_text_row("`ensemble` of those four", leaderboard.query("method == 'ensemble'")))
    rows.append(_candidate_row(leaderboard, "ERM", "e5_small"))
    print_table(["Model", *TEXT_DATASETS], rows)


def forward_splits() -> None:
    """Print each method's MAE in each quarter of the bike rentals."""
    errors = read_result("time/compare_by_domain_bike", index_col="Method", dtype=str)
    errors = errors.filter(regex=r"^(\d{4}-Q\d|Average)$")
    rows = [[_as_code(method), *values] for method, values in errors.iterrows()]
    print_table(["Method", *errors.columns], rows)


def _candidate_row(leaderboard: pd.DataFrame, method: str, backbone: str) -> list[str]:
    """Return the name of one method on one backbone, and its accuracy on each dataset of text."""
    is_candidate = (leaderboard["method"] == method) & (leaderboard["backbone"] == backbone)
    return _text_row(f"`{method}` on `{backbone}`", leaderboard[is_candidate])


def _text_row(name: str, scores: pd.DataFrame) -> list[str]:
    """Return a name, followed by the mean of the column `score` on each dataset of text."""
    means = scores.groupby("dataset")["score"].mean()
    return [name, *map(_format_percent, means[TEXT_DATASETS])]


def _format_percent(fraction: float) -> str:
    return "" if pd.isna(fraction) else f"{100 * fraction:.1f}"


def _as_code(name: str) -> str:
    return f"`{name}`"
