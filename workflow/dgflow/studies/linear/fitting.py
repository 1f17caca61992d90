"""The jobs of the study `linear`, which fit an SVC along a grid of C and export the best one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from dgflow.core.digest import seed_from
from dgflow.core.errors import DgflowError
from dgflow.core.store import read_arrays
from dgflow.data.columns import Column
from dgflow.data.dataset import Dataset, leak_error
from dgflow.data.preprocessing import ARRAY_NAMES, FeatureMatrix, Preprocessing
from dgflow.data.splits import (
    Indices,
    Split,
    sample_of_domains,
    stratified_folds,
    subsample,
    units_of,
)
from dgflow.evaluation.cross_validation import Fold, leave_one_group_out
from dgflow.evaluation.expectation import Expectation
from dgflow.evaluation.metrics import METRICS
from dgflow.evaluation.selection import best_index, select
from dgflow.evaluation.tasks import task_of
from dgflow.evaluation.temperature import Floats
from dgflow.inputs.typed_features import read_typed_features
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import Index
from dgflow.methods.cross_validated import Examples
from dgflow.methods.dense import DensePredictor
from dgflow.methods.feature_source import frozen_feature_set
from dgflow.methods.fitting import run_search
from dgflow.methods.linear import LinearSearch
from dgflow.methods.rows import folds_without_leaks
from dgflow.models.export import list_backbones, write_model
from dgflow.models.record import Calibration, ExpectedAccuracy, SavedModel
from dgflow.studies.linear import jobs
from dgflow.studies.linear.export_check import checked_model, refit_offsets
from dgflow.svc.path import Svc
from dgflow.svc.search import PathFitter, fold_accuracies

ACCURACY = METRICS["accuracy"]


def fit_path(spec: jobs.FitPath, context: JobContext) -> None:
    """Fit an SVC at every C on the source domains, and score each on the held-out domain."""
    dataset = Index.read(context.input("features")).read_dataset()
    cells, columns = read_typed_features(dataset)
    labels = dataset.label
    cs = _values_of_c(spec.model)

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
    strata = dataset.domain[pool] * len(dataset.classes) + labels[pool]
    sample = pool[subsample(strata, len(train), seed_from("seen", spec.seed))]
    _, fitter = _prepare(cells, columns, labels, sample, spec.model)
    seen = fitter.fit(sample, cs)
    seen_accuracies = seen.accuracy(fitter.features, labels, target_test)

    # The held-out domain is novel to these models, and to their preprocessing.
    preprocessing, fitter = _prepare(cells, columns, labels, train, spec.model)
    features = fitter.features
    novel = fitter.fit(train, cs)
    predictions = novel.predict(features, target)

    curve_by_rule = {"oracle": (predictions == labels[target, None]).mean(axis=0)}
    if "domain_wise" in spec.validations:
        curve_by_rule["domain_wise"] = _validation_curve(fitter, cs, _domain_folds(dataset, train))
    if "instance_wise" in spec.validations:
        n_folds = spec.folds or max(2, len(rows_by_source))
        folds = leave_one_group_out(train, _random_folds(dataset, train, n_folds, spec.seed))
        curve_by_rule["instance_wise"] = _validation_curve(fitter, cs, folds)

    source_ramps = [novel.ramp_risk(features, labels, rows) for rows in rows_by_source]
    curves = jobs.Curves(
        novel=novel.accuracy(features, labels, target_test).tolist(),
        seen=seen_accuracies.tolist(),
        source_ramp=np.mean(source_ramps, axis=0).tolist(),
        target_ramp=novel.ramp_risk(features, labels, target).tolist(),
        **{rule: curve.tolist() for rule, curve in curve_by_rule.items()},
    )
    commonest_class = np.bincount(labels[train]).argmax()
    run = jobs.LinearRun(
        settings=spec,
        classes=dataset.classes,
        curves=curves,
        chosen={rule: best_index(curve) for rule, curve in curve_by_rule.items()},
        converged=(seen.converged & fitter.has_converged(cs)).tolist(),
        radius=novel.radius,
        source_sizes=[len(rows) for rows in rows_by_source],
        majority=float(np.mean(labels[target] == commonest_class)),
        table_encoding=preprocessing.table_encoding,
    )
    smallest_type = np.min_scalar_type(len(dataset.classes))
    arrays = {
        "rows": target,
        "labels": labels[target],
        "predictions": predictions.T.astype(smallest_type),
    }
    context.write(run, {**arrays, **preprocessing.arrays})


def vary_domains(spec: jobs.VaryDomains, context: JobContext) -> None:
    """Fit samples of one size from more and more source domains, for each held-out domain."""
    dataset = Index.read(context.input("features")).read_dataset()
    cells, columns = read_typed_features(dataset)
    rows_by_domain = {name: np.flatnonzero(dataset.within([name])) for name in dataset.domains}

    paths = []
    for target in spec.held_out:
        seed = seed_from("sources", spec.seed, target)
        split = Split(test=(target,))
        dataset.require_every_source(split)
        leaking = dataset.leaking(split)
        sources = [rows[~leaking[rows]] for name, rows in rows_by_domain.items() if name != target]
        for n_domains, n_examples in product(spec.domain_counts, spec.example_counts):
            sample = sample_of_domains(dataset.label, sources, n_domains, n_examples, seed)
            _, fitter = _prepare(cells, columns, dataset.label, sample, spec.model)
            path = fitter.fit(sample, _values_of_c(spec.model))
            target_rows = rows_by_domain[target]
            accuracies = path.accuracy(fitter.features, dataset.label, target_rows).tolist()
            converged = bool(path.converged.all())
            paths.append(jobs.SamplePath(target, n_domains, n_examples, accuracies, converged))
    context.write(jobs.DomainsRun(spec, paths))


def refit(spec: jobs.RefitPath, context: JobContext) -> None:
    """Choose C by leaving out each domain in turn, and then fit on every example.

    The search is that of the method `linear`, but it keeps to the study's grid and loss.
    """
    dataset = Index.read(context.input("features")).read_dataset()
    cells, columns = read_typed_features(dataset)
    rows = np.arange(len(cells))
    preprocessing, fitter = _prepare(cells, columns, dataset.label, rows, spec.model)
    features = fitter.features
    examples = Examples(features, dataset.label, task_of(dataset.classes))
    search = LinearSearch(examples, spec.model.log2_c, fitter.svc, can_widen=False)

    tried = run_search(search, _domain_folds(dataset, rows), [ACCURACY], dataset.domain)
    configurations = [configuration for configuration, _ in tried]
    best = select([configuration.validation for configuration in configurations], ACCURACY)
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
        normalise="standard" if fitter.svc.standardise else preprocessing.kind,
        table_encoding=preprocessing.table_encoding,
        feature_names=feature_set[0].feature_names,
        calibration=Calibration(chosen.temperature, dataset.domains),
        class_offsets=refit_offsets(predictor, chosen.temperature, features, dataset),
    )
    context.write(model, {**predictor.to_arrays(), **preprocessing.arrays})


def export_model(spec: jobs.ExportModel, context: JobContext) -> None:
    """Export the refitted SVC, with the accuracy that domain-wise selection gave on new domains."""
    model = SavedModel.read(context.input("refit"))
    table = context.runtime.datasets[context.names.dataset].reading.table
    model = replace(model, table=table, label_type=spec.label_type)
    runs = [jobs.LinearRun.read(path) for path in context.inputs("runs")]
    model = checked_model(model, runs)
    expectation = _expectation(runs)
    # The runs' accuracy does not describe a model whose labels have been shifted.
    if expectation and model.class_offsets is None:
        by_domain = expectation.by_domain
        accuracy = ExpectedAccuracy(expectation.mean, min(by_domain.values()), by_domain)
        model = replace(model, expectation=expectation, expected_accuracy=accuracy)

    _, arrays = read_arrays(model.path)
    scaling = {name: arrays[name] for name in ARRAY_NAMES if name in arrays}
    preprocessing = Preprocessing(model.normalise, scaling, model.table_encoding)
    predictor = DensePredictor.from_arrays(arrays)
    # `--weights` can say where one backbone has moved to, so a model with several holds them.
    is_joined = bool(model.other_backbones)
    write_model(context, model, preprocessing, predictor, embed_backbone=is_joined)


def _prepare(
    cells: FeatureMatrix,
    columns: Sequence[Column],
    labels: Indices,
    train: Indices,
    model: jobs.SvcPath,
) -> tuple[Preprocessing, PathFitter]:
    """Fit the preprocessing on some rows, and return it with a fitter for all of the features."""
    is_training_row = np.isin(np.arange(len(cells)), train)
    # Unless the table is mixed, each fit standardises by its own rows, and folds that into its
    # coefficients.
    normalise = "if_mixed" if model.normalise == "standard" else model.normalise
    preprocessing = Preprocessing.fit(cells, is_training_row, normalise, columns)
    standardise = model.normalise == "standard" and not preprocessing.table_encoding.is_mixed
    svc = Svc(model.solver, model.loss, model.multiclass, model.intercept_scaling, standardise)

    if normalise == "l2":
        cells = cells.copy()  # Rows are scaled in place, and the caller may need them again.
    features = preprocessing.transform_dataset(cells, columns)
    return preprocessing, PathFitter(features, labels, svc)


def _values_of_c(model: jobs.SvcPath) -> Floats:
    return 2.0 ** np.array(model.log2_c)


def _random_folds(dataset: Dataset, train: Indices, n_folds: int, seed: int) -> Indices:
    """Return the fold of each training row, stratified by class and keeping groups together."""
    units = units_of(dataset.group[train])
    if units.max() == 0:
        raise DgflowError("instance-wise selection needs two training examples or groups.")
    return stratified_folds(dataset.label[train], units, n_folds, seed_from("folds", seed))


def _domain_folds(dataset: Dataset, rows: Indices) -> list[Fold]:
    """Return the folds that leave out each domain of these rows in turn."""
    folds = folds_without_leaks(dataset, rows, dataset.domain[rows])
    if not folds:
        raise leak_error(
            "domain-wise selection has nothing to train on",
            "Keep only one of the domains that are alike, with `ignore_domains`.",
        )
    return folds


def _validation_curve(fitter: PathFitter, cs: Floats, folds: list[Fold]) -> Floats:
    """Return the cross-validated accuracy at each C."""
    results = fitter.cross_validate(folds, cs)
    return fold_accuracies(results).mean(axis=0)


def _expectation(runs: list[jobs.LinearRun]) -> Expectation | None:
    """Return the accuracy to expect on a new domain, if the runs selected C by domain."""
    accuracies = defaultdict(list)
    sizes = {}
    for run in runs:
        if run.curves.domain_wise:
            (domain,) = run.settings.split.test
            accuracies[domain].append(run.curves.oracle[run.chosen["domain_wise"]])
            sizes[domain] = len(run.arrays("labels")["labels"])
    if not accuracies:
        return None
    by_seed_and_domain = np.transpose(list(accuracies.values()))
    return Expectation.from_scores(ACCURACY, by_seed_and_domain, list(sizes), list(sizes.values()))
