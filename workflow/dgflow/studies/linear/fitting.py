"""The jobs of the study `linear`, which fit models along a grid of C and export the best one."""

from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np

from dgflow.core.digest import seed_from
from dgflow.core.errors import DgflowError
from dgflow.core.store import read_arrays
from dgflow.data.dataset import Dataset, leak_error
from dgflow.data.preprocessing import ARRAY_NAMES, Preprocessing
from dgflow.data.splits import (
    Indices,
    Split,
    sample_of_domains,
    stratified_folds,
    subsample,
    units_of,
)
from dgflow.evaluation.confidence import Answers
from dgflow.evaluation.cross_validation import (
    Fold,
    ValidationResult,
    leave_one_group_out,
)
from dgflow.evaluation.decision import Decision
from dgflow.evaluation.expectation import Expectation
from dgflow.evaluation.metrics import Labels, Metric
from dgflow.evaluation.prediction_intervals import PredictionInterval
from dgflow.evaluation.selection import best_index, select
from dgflow.evaluation.tasks import Classification, Task, task_of
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import Index
from dgflow.methods.dense import DensePredictor
from dgflow.methods.ensemble_predictor import count_columns
from dgflow.methods.feature_source import frozen_feature_set
from dgflow.methods.fitting import run_search
from dgflow.methods.linear import LinearSearch
from dgflow.methods.rows import folds_without_leaks
from dgflow.models.export import list_backbones, write_model
from dgflow.models.record import Calibration, ExpectedAccuracy, SavedModel
from dgflow.models.seen_examples import SeenExamples, remember_training_data
from dgflow.models.summarising import summarise_training_data
from dgflow.models.training_summary import TrainingSummary, summary_arrays
from dgflow.studies.linear import jobs
from dgflow.studies.linear.export_check import checked_model, refit_offsets
from dgflow.studies.linear.paths import Paths, StoredFeatures
from dgflow.svc.path import FittedPath


def fit_path(spec: jobs.FitPath, context: JobContext) -> None:
    """Fit a model at every C on the source domains, and score each on the held-out domain."""
    dataset = Index.read(context.input("features")).read_dataset()
    stored = StoredFeatures.read(dataset)
    labels = dataset.label
    task = task_of(dataset.classes)

    dataset.require_every_source(spec.split)
    partition = dataset.partition(spec.seed, spec.partitioning, spec.split)
    is_target = dataset.within(spec.split.test)
    is_source = dataset.within(spec.split.sources(dataset.domains))
    train = np.flatnonzero(partition.train & is_source)
    target = np.flatnonzero(is_target)
    target_test = np.flatnonzero(partition.test & is_target)
    train_domains = dataset.domain[train]
    rows_by_source = [train[train_domains == index] for index in np.unique(train_domains)]

    # A path has a model for each C. The models of this one have seen the held-out domain too, but
    # no more examples in total.
    pool = np.flatnonzero(partition.train & (is_source | is_target))
    strata = dataset.domain[pool] * task.n_outputs + dataset.strata[pool]
    sample = pool[subsample(strata, len(train), seed_from("seen", spec.seed))]
    paths = Paths.prepare(stored, sample, spec.model)
    seen = paths.fit(sample)
    seen_scores = paths.score(seen, target_test)

    # The held-out domain is novel to these models, and to their preprocessing.
    paths = Paths.prepare(stored, train, spec.model)
    features = paths.examples.features
    novel = paths.fit(train)
    predictions = novel.predict(features, target)

    curve_by_rule = {"oracle": paths.score_predictions(predictions, target)}
    if "domain_wise" in spec.validations:
        curve_by_rule["domain_wise"] = paths.cross_validate(_domain_folds(dataset, train))
    if "instance_wise" in spec.validations:
        n_folds = spec.folds or max(2, len(rows_by_source))
        folds = leave_one_group_out(train, _random_folds(dataset, train, n_folds, spec.seed))
        curve_by_rule["instance_wise"] = paths.cross_validate(folds)
    curves = jobs.Curves(
        novel=paths.score(novel, target_test).tolist(),
        seen=seen_scores.tolist(),
        **{rule: curve.tolist() for rule, curve in curve_by_rule.items()},
    )

    # The paper's bound is for an SVC. Its predictions are classes, which need few bytes.
    radius = None
    if isinstance(novel, FittedPath):
        source_ramps = [novel.ramp_risk(features, labels, rows) for rows in rows_by_source]
        curves = replace(
            curves,
            source_ramp=np.mean(source_ramps, axis=0).tolist(),
            target_ramp=novel.ramp_risk(features, labels, target).tolist(),
        )
        radius = novel.radius
        predictions = predictions.astype(np.min_scalar_type(task.n_outputs))

    sign = task.default_metric.sign
    run = jobs.LinearRun(
        settings=spec,
        classes=dataset.classes,
        curves=curves,
        chosen={rule: best_index(sign * curve) for rule, curve in curve_by_rule.items()},
        converged=(seen.converged & paths.has_converged()).tolist(),
        radius=radius,
        source_sizes=[len(rows) for rows in rows_by_source],
        majority=_score_of_constant(task, labels[train], labels[target]),
        table_encoding=paths.preprocessing.table_encoding,
    )
    arrays = {"rows": target, "labels": labels[target], "predictions": predictions.T}
    context.write(run, {**arrays, **paths.preprocessing.arrays})


def vary_domains(spec: jobs.VaryDomains, context: JobContext) -> None:
    """Fit samples of one size from more and more source domains, for each held-out domain."""
    dataset = Index.read(context.input("features")).read_dataset()
    stored = StoredFeatures.read(dataset)
    rows_by_domain = {name: np.flatnonzero(dataset.within([name])) for name in dataset.domains}

    sample_paths = []
    for target in spec.held_out:
        seed = seed_from("sources", spec.seed, target)
        split = Split(test=(target,))
        dataset.require_every_source(split)
        leaking = dataset.leaking(split)
        sources = [rows[~leaking[rows]] for name, rows in rows_by_domain.items() if name != target]
        for n_domains, n_examples in product(spec.domain_counts, spec.example_counts):
            sample = sample_of_domains(dataset.strata, sources, n_domains, n_examples, seed)
            paths = Paths.prepare(stored, sample, spec.model)
            path = paths.fit(sample)
            scores = paths.score(path, rows_by_domain[target]).tolist()
            converged = bool(path.converged.all())
            sample_paths.append(jobs.SamplePath(target, n_domains, n_examples, scores, converged))
    context.write(jobs.DomainsRun(spec, sample_paths))


def refit(spec: jobs.RefitPath, context: JobContext) -> None:
    """Choose C by leaving out each domain in turn, and then fit on every example.

    The search is that of the method `linear`, but it keeps to the study's grid and loss.
    """
    dataset = Index.read(context.input("features")).read_dataset()
    stored = StoredFeatures.read(dataset)
    rows = np.arange(len(dataset.label))
    paths = Paths.prepare(stored, rows, spec.model)
    preprocessing = paths.preprocessing
    task = paths.examples.task
    metric = task.default_metric
    search = LinearSearch(paths.examples, spec.model.log2_c, paths.svc, can_widen=False)

    folds = _domain_folds(dataset, rows)
    tried = run_search(search, folds, [metric], dataset.domain)
    configurations = [configuration for configuration, _ in tried]
    best = select([configuration.validation for configuration in configurations], metric)
    chosen = configurations[best]
    predictor = list(search.fit(rows, configurations))[best]

    feature_set = frozen_feature_set(context.names.backbone, dataset.files[0])
    backbones, positions = list_backbones([feature_set])
    model = SavedModel(
        classes=dataset.classes,
        log2_c=chosen.setting,
        converged=not search.flags(chosen),
        backbone=backbones[0],
        other_backbones=backbones[1:],
        feature_sets=positions,
        normalise="standard" if paths.svc.standardise else preprocessing.kind,
        table_encoding=preprocessing.table_encoding,
        feature_names=feature_set[0].feature_names,
    )
    if isinstance(task, Classification):
        offsets = refit_offsets(predictor, chosen.temperature, paths.examples.features, dataset)
        calibration = Calibration(chosen.temperature, dataset.domains)
        model = replace(model, calibration=calibration, class_offsets=offsets)
        model = model.with_answers(_answers(tried[best].result, offsets, folds, dataset))
    else:
        model = replace(model, interval=_prediction_interval(tried[best].result, folds, dataset))
    model, seen = remember_training_data(model, context.request.inputs, context)
    summary = summarise_training_data(model, [feature_set], context.request, context)
    remembered = {**seen.to_arrays(), **summary.to_arrays()}
    context.write(model, {**predictor.to_arrays(), **preprocessing.arrays, **remembered})


def export_model(spec: jobs.ExportModel, context: JobContext) -> None:
    """Export the refitted model, with the score that domain-wise selection gave on new domains."""
    model = SavedModel.read(context.input("refit"))
    table = context.runtime.datasets[context.names.dataset].reading.table
    model = replace(model, table=table, label_type=spec.label_type)
    runs = [jobs.LinearRun.read(path) for path in context.inputs("runs")]
    model = checked_model(model, runs)
    # The runs' scores do not describe a model whose labels have been shifted.
    if model.class_offsets is None:
        model = replace(model, expectation=_expectation(runs, model.task.default_metric))
    if model.expectation and model.expectation.metric == "accuracy":
        by_domain = model.expectation.by_domain
        accuracy = ExpectedAccuracy(model.expectation.mean, min(by_domain.values()), by_domain)
        model = replace(model, expected_accuracy=accuracy)

    _, arrays = read_arrays(model.path)
    scaling = {name: arrays[name] for name in ARRAY_NAMES if name in arrays}
    preprocessing = Preprocessing(model.normalise, scaling, model.table_encoding)
    predictor = DensePredictor.from_arrays(arrays)
    n_inputs = count_columns(preprocessing, predictor)
    summary = TrainingSummary.from_untrusted_arrays(summary_arrays(arrays), model, n_inputs)
    # `--weights` can say where one backbone has moved to, so a model with several holds them.
    is_joined = bool(model.other_backbones)
    write_model(
        context,
        model,
        preprocessing,
        predictor,
        seen_examples=SeenExamples.take_from(dict(arrays)),
        training_summary=summary,
        embed_backbone=is_joined,
    )


def _random_folds(dataset: Dataset, train: Indices, n_folds: int, seed: int) -> Indices:
    """Return the fold of each training row, stratified by class and keeping groups together."""
    units = units_of(dataset.group[train])
    if units.max() == 0:
        raise DgflowError("instance-wise selection needs two training examples or groups.")
    return stratified_folds(dataset.strata[train], units, n_folds, seed_from("folds", seed))


def _domain_folds(dataset: Dataset, rows: Indices) -> list[Fold]:
    """Return the folds that leave out each domain of these rows in turn."""
    folds = folds_without_leaks(dataset, rows, dataset.domain[rows])
    if not folds:
        raise leak_error(
            "domain-wise selection has nothing to train on",
            "Keep only one of the domains that are alike, with `ignore_domains`.",
        )
    return folds


def _score_of_constant(task: Task, train_labels: Labels, test_labels: Labels) -> float:
    """Return the default metric of the training labels' commonest class, or of their median."""
    outputs = np.tile(task.constant_outputs(train_labels)[0], (len(test_labels), 1))
    return task.default_metric.function(test_labels, outputs)


def _prediction_interval(
    result: ValidationResult, folds: list[Fold], dataset: Dataset
) -> PredictionInterval:
    """Calibrate an interval on the errors that were made on each domain while it was left out."""
    errors = result.outputs[:, 0] - result.labels
    rows_by_domain = _rows_by_left_out_domain(result, folds, dataset)
    return PredictionInterval.calibrate(
        {domain: errors[rows] for domain, rows in rows_by_domain.items()}
    )


def _answers(
    result: ValidationResult, offsets: list[float], folds: list[Fold], dataset: Dataset
) -> dict[str, Answers]:
    """Return the answers that were given on each domain while it was left out."""
    probabilities = result.probabilities
    predicted = Decision(offsets=offsets).predict(probabilities)
    return {
        domain: Answers.of(result.labels[rows], predicted[rows], probabilities[rows])
        for domain, rows in _rows_by_left_out_domain(result, folds, dataset).items()
    }


def _rows_by_left_out_domain(
    result: ValidationResult, folds: list[Fold], dataset: Dataset
) -> dict[str, Indices]:
    """Return the positions of each domain's examples in the result of leaving out each in turn."""
    rows_by_domain = {}
    # Each fold leaves out one domain, and so is one group.
    for fold, group in zip(folds, np.unique(result.groups), strict=True):
        domain = dataset.domains[dataset.domain[fold.validation[0]]]
        rows_by_domain[domain] = np.flatnonzero(result.groups == group)
    return rows_by_domain


def _expectation(runs: list[jobs.LinearRun], metric: Metric) -> Expectation | None:
    """Return the score to expect on a new domain, if the runs selected C by domain."""
    scores = defaultdict(list)
    sizes = {}
    for run in runs:
        if run.curves.domain_wise:
            (domain,) = run.settings.split.test
            scores[domain].append(run.curves.oracle[run.chosen["domain_wise"]])
            sizes[domain] = len(run.arrays("labels")["labels"])
    if not scores:
        return None
    by_seed_and_domain = np.transpose(list(scores.values()))
    return Expectation.from_scores(metric, by_seed_and_domain, list(sizes), list(sizes.values()))
