"""Score a tf-idf logistic regression on the splits of a project's comparisons on text.

Run it in the project's folder. Each dataset must be a table with the columns `domain`, `label` and
`text`. The baseline is scikit-learn's alone, with words and pairs of words. It trains on all of the
source domains' texts, and chooses C by leaving out source domains.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold

from dgflow.pipeline.config import load_config
from dgflow.pipeline.plan import build_plan

VALUES_OF_C = [0.1, 1, 10, 100, 1000]
MOST_FOLDS = 5


def score_split(table: pd.DataFrame, test_domains: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield the baseline's accuracy on each test domain of one split."""
    is_test = table.domain.isin(test_domains)
    train = table[~is_test]
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    folds = GroupKFold(min(MOST_FOLDS, train.domain.nunique()))
    search = GridSearchCV(LogisticRegression(solver="liblinear"), {"C": VALUES_OF_C}, cv=folds)
    search.fit(vectorizer.fit_transform(train.text), train.label, groups=train.domain)
    for domain, test in table[is_test].groupby("domain"):
        accuracy = search.score(vectorizer.transform(test.text), test.label)
        yield {"held_out": domain, "C": search.best_params_["C"], "accuracy": accuracy}


def main() -> None:
    """Write the accuracy on each test domain, and print the mean for each dataset."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.text_baseline", description=__doc__)
    parser.add_argument("output", type=Path, help="the CSV file to write")
    options = parser.parse_args()

    plan = build_plan(load_config([], {}))
    splits_by_dataset = {unit.names.dataset: unit.splits for unit in plan.units}
    rows = []
    for dataset, splits in splits_by_dataset.items():
        table = pd.read_csv(plan.runtime.datasets[dataset].path, dtype=str, keep_default_na=False)
        for split in splits.values():
            rows += [{"dataset": dataset, **score} for score in score_split(table, split.test)]

    scores = pd.DataFrame(rows)
    scores.to_csv(options.output, index=False, float_format="%.5f")
    print(scores.groupby("dataset").accuracy.mean().round(3).to_string())


if __name__ == "__main__":
    main()
