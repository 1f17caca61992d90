"""The job that fits any cross-validated method, both on a split and as a refit on every domain."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from dgflow.core.names import join_names
from dgflow.core.progress import progress
from dgflow.data.dataset import Dataset
from dgflow.data.preprocessing import Preprocessing
from dgflow.data.splits import Indices
from dgflow.evaluation.cross_validation import (
    Fold,
    ValidationResult,
    cross_validate,
)
from dgflow.evaluation.decision import shifted_values
from dgflow.evaluation.metrics import Metric, Outputs, score_by_domain
from dgflow.evaluation.selection import select_by_each
from dgflow.evaluation.tasks import task_of
from dgflow.experiments.run import (
    VALIDATION_GROUPS,
    VALIDATION_LABELS,
    Configuration,
    Run,
    Trial,
    calibrating_temperature,
    can_keep_all,
)
from dgflow.inputs.typed_features import read_texts, read_typed_features
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import Index
from dgflow.methods.cross_validated import (
    Examples,
    FitMethod,
    Search,
)
from dgflow.methods.rows import Rows, assign_rows, make_folds

NamedArrays = dict[str, NDArray[Any]]


class Validated(NamedTuple):
    """A configuration, with its validation values filled in, and the outputs behind them."""

    configuration: Configuration
    result: ValidationResult


def fit_method(spec: FitMethod, context: JobContext) -> None:
    """Cross-validate a method's configurations, fit those that are kept, and write the run."""
    dataset = Index.read(context.input("features")).read_dataset()
    rows = assign_rows(dataset, spec)
    features, columns = read_typed_features(dataset)
    texts = read_texts(dataset)
    is_training_row = np.isin(np.arange(len(features)), rows.train)
    preprocessing = Preprocessing.fit(features, is_training_row, spec.normalise, columns, texts)
    features = preprocessing.transform_dataset(features, columns, texts)
    known_columns = preprocessing.table_encoding.columns
    task = task_of(dataset.classes)
    examples = Examples(features, dataset.label, task, known_columns)

    search = spec.search(examples, context.runtime)
    rule, folds = make_folds(dataset, rows.train, spec)
    # Each configuration is fitted on every fold, and at most once more on all the training rows.
    n_models = len(search.configurations()) * (len(folds) + 1)
    where = f"without {join_names(spec.split.held_out)}" if spec.split.test else "on every domain"
    with progress(f"Fitting {spec.method.name} {where}", n_models, "models") as bar:
        search.report_progress_to(partial(_advance, bar))
        tried = run_search(search, folds, task.metrics, dataset.domain)
        class_counts = task.class_counts(dataset.label[rows.train])
        kept = _choose_what_to_keep(tried, rows, spec, class_counts)
        configurations = [configuration for configuration, _ in kept]

        has_left_out_domains = rule != "instance_wise"
        if spec.split.is_refit:
            arrays = _fit_weights(search, configurations, rows)
        else:
            configurations, arrays = _fit_and_test(
                search, configurations, rows, dataset, has_left_out_domains
            )
    arrays |= _validation_arrays(kept)

    run = Run(
        method=spec.method,
        split=spec.split,
        seed=spec.seed,
        classes=dataset.classes,
        domains=dataset.domains,
        rule=rule,
        trials=_list_trials(tried),
        configurations=[replace(c, flags=search.flags(c)) for c in configurations],
        has_all_configurations=len(kept) == len(tried),
        n_tried=len(tried),
        normalised=preprocessing.kind,
        table_encoding=preprocessing.table_encoding,
        is_calibrated_on_left_out_domains=has_left_out_domains,
        class_counts=class_counts,
    )
    run = search.complete_run(run, [configuration for configuration, _ in tried])
    context.write(run, {**arrays, **preprocessing.arrays})


def run_search(
    search: Search, folds: Sequence[Fold], metrics: Sequence[Metric], domains: Indices
) -> list[Validated]:
    """Cross-validate a search's configurations, and then any further ones that it asks for.

    Parameters
    ----------
    search : Search
    folds : sequence of Fold
    metrics : sequence of Metric
    domains : array of shape (examples,)
        Each example's domain. Every domain counts equally in a metric's mean.

    Returns
    -------
    list of Validated
        Sorted by trial and then by setting, which is the order in which ties are broken.
    """
    labels, task = search.examples.labels, search.examples.task
    search.expect_folds(folds)
    tried: list[Validated] = []
    configurations = search.configurations()
    while configurations:
        fit_and_predict = partial(search.fit_and_predict, configurations=configurations)
        results = cross_validate(fit_and_predict, folds, labels, task, metrics, domains)
        for configuration, result in zip(configurations, results, strict=True):
            validated = replace(
                configuration, validation=result.values, temperature=result.temperature
            )
            tried.append(Validated(validated, result))
        tried.sort(key=lambda entry: (entry.configuration.trial, entry.configuration.setting))
        configurations = search.further_configurations([entry.configuration for entry in tried])
    return tried


def _advance(bar: "tqdm[Any]", n_models: int) -> None:
    """Count fitted models. A search that asks for further configurations raises the total."""
    bar.total = max(bar.total or 0, bar.n + n_models)
    bar.update(n_models)


def _choose_what_to_keep(
    tried: list[Validated], rows: Rows, spec: FitMethod, class_counts: list[int]
) -> list[Validated]:
    """Return every configuration if their outputs are small, or else those that a metric selects.

    A refit always keeps only the latter, because it stores whole models.
    """
    n_sampled, n_classes = tried[0].result.outputs.shape
    if not spec.split.is_refit and can_keep_all(len(tried), n_sampled + len(rows.test), n_classes):
        return tried
    validations = []
    for configuration, result in tried:
        outputs = Outputs(result.labels, result.probabilities, result.groups)
        shifted = shifted_values(outputs, class_counts, result.metrics)
        validations.append(configuration.validation | shifted)
    return [tried[index] for index in select_by_each(validations)]


def _fit_weights(search: Search, configurations: list[Configuration], rows: Rows) -> NamedArrays:
    """Fit each configuration on the training rows, and return the arrays of their models."""
    arrays = {}
    predictors = search.fit(rows.train, configurations)
    for configuration, predictor in zip(configurations, predictors, strict=True):
        for name, array in predictor.to_arrays().items():
            arrays[configuration.weights_prefix + name] = array
    return arrays


def _fit_and_test(
    search: Search,
    configurations: list[Configuration],
    rows: Rows,
    dataset: Dataset,
    has_left_out_domains: bool,
) -> tuple[list[Configuration], NamedArrays]:
    """Fit each configuration on the training rows, and score it on the test domains.

    Returns the configurations with their test metrics, and the arrays of their test outputs.
    """
    task = search.examples.task
    labels = dataset.label[rows.test]
    domains = dataset.domain[rows.test]
    arrays: NamedArrays = {"labels": labels, "domain": domains}

    tested = []
    fold = Fold(rows.train, np.concatenate([rows.test, rows.held_back]))
    all_outputs = search.fit_and_predict(fold, configurations)
    for configuration, outputs in zip(configurations, all_outputs, strict=True):
        test_outputs, held_back_outputs = np.split(outputs, [len(rows.test)])
        held_back_labels = dataset.label[rows.held_back]
        in_domain_temperature = task.fit_temperature(held_back_outputs, held_back_labels)
        configuration = replace(configuration, in_domain_temperature=in_domain_temperature)

        predictions = task.to_predictions(test_outputs, configuration.temperature)
        predictions = predictions.astype(task.stored_type)
        temperature = calibrating_temperature(configuration, has_left_out_domains)
        test = score_by_domain(
            labels, predictions, domains, dataset.domains, task.metrics, temperature
        )
        tested.append(replace(configuration, test=test))
        arrays[configuration.test_array] = predictions
    return tested, arrays


def _validation_arrays(kept: list[Validated]) -> NamedArrays:
    """Return the arrays from which a later metric's validation values can be computed."""
    sample = kept[0].result
    arrays: NamedArrays = {VALIDATION_LABELS: sample.labels, VALIDATION_GROUPS: sample.groups}
    for configuration, result in kept:
        arrays[configuration.validation_array] = result.probabilities
    return arrays


def _list_trials(tried: list[Validated]) -> tuple[Trial, ...]:
    """Return each trial, with the hyperparameters that all of its configurations share."""
    shared_by_trial: dict[int, dict[str, Any]] = {}
    for configuration, _ in tried:
        values = configuration.hyperparameters
        shared = shared_by_trial.get(configuration.trial, values)
        shared_by_trial[configuration.trial] = {
            name: value for name, value in shared.items() if values.get(name) == value
        }
    return tuple(Trial(trial, shared, []) for trial, shared in shared_by_trial.items())
