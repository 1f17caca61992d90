"""Fits the curves of accuracy against C, and the model to take away."""

from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np

from dgflow.backbones.preprocessing import with_statistics
from dgflow.core.digest import seed_from
from dgflow.core.errors import DgflowError
from dgflow.data.dataset import Dataset
from dgflow.data.scaling import unit_rows
from dgflow.data.splits import sample_of_domains, stratified_folds, subsample, units_of
from dgflow.evaluation.expectation import Expectation
from dgflow.inputs.jobs import Extraction
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import Index
from dgflow.models.record import Calibration, ExpectedAccuracy, FittedBackbone, SavedModel
from dgflow.studies.linear import jobs
from dgflow.svc.path import Svc
from dgflow.svc.selection import PathFitter, best_index


def fit_path(spec: jobs.FitPath, context: JobContext) -> None:
    corpus, fitter = _fitter(spec.model, context)
    x, y, parts = fitter.x, corpus.label, corpus.partition(spec.seed, spec.partitioning)
    is_target = corpus.within(spec.split.test)
    is_source = corpus.within(spec.split.sources(corpus.domains))
    train = np.flatnonzero(parts.train & is_source)
    target, target_test = np.flatnonzero(is_target), np.flatnonzero(is_target & parts.test)
    sources = [train[corpus.domain[train] == index] for index in np.unique(corpus.domain[train])]

    novel = fitter.fit(train)
    predictions = novel.predict(x, target)
    everywhere = np.flatnonzero(parts.train & (is_source | is_target))
    strata = corpus.domain[everywhere] * len(corpus.classes) + y[everywhere]
    seen = fitter.fit(everywhere[subsample(strata, len(train), seed_from("seen", spec.seed))])
    scores = {"oracle": (predictions == y[target, None]).mean(axis=0)}
    if "domain_wise" in spec.validations:
        scores["domain_wise"] = fitter.cross_validate(train, corpus.domain[train]).mean(axis=0)
    if "instance_wise" in spec.validations:
        count, units = spec.folds or max(2, len(sources)), units_of(corpus.group[train])
        if units.max() == 0:
            raise DgflowError("instance-wise selection needs two training examples or groups.")
        folds = stratified_folds(y[train], units, count, seed_from("folds", spec.seed))
        scores["instance_wise"] = fitter.cross_validate(train, folds).mean(axis=0)

    curves = jobs.Curves(
        novel=novel.accuracy(x, y, target_test).tolist(),
        seen=seen.accuracy(x, y, target_test).tolist(),
        source_ramp=np.mean([novel.ramp_risk(x, y, rows) for rows in sources], axis=0).tolist(),
        target_ramp=novel.ramp_risk(x, y, target).tolist(),
        **{rule: curve.tolist() for rule, curve in scores.items()},
    )
    run = jobs.LinearRun(
        spec,
        corpus.classes,
        curves,
        chosen={rule: best_index(curve) for rule, curve in scores.items()},
        converged=fitter.converged.tolist(),
        radius=novel.radius,
        source_sizes=[len(rows) for rows in sources],
        majority=float(np.mean(y[target] == np.bincount(y[train]).argmax())),
    )
    narrow = predictions.T.astype(np.min_scalar_type(len(corpus.classes)))
    context.write(run, {"rows": target, "labels": y[target], "predictions": narrow})


def vary_domains(spec: jobs.VaryDomains, context: JobContext) -> None:
    """Fits on samples of fixed size from ever more sources, for each held-out domain."""
    corpus, fitter = _fitter(spec.model, context)
    members, paths = {d: np.flatnonzero(corpus.within([d])) for d in corpus.domains}, []
    for target in spec.held_out:
        seed = seed_from("sources", spec.seed, target)
        sources = [rows for name, rows in members.items() if name != target]
        for domains, examples in product(spec.domain_counts, spec.example_counts):
            fitted = fitter.fit(sample_of_domains(corpus.label, sources, domains, examples, seed))
            scores = fitted.accuracy(fitter.x, corpus.label, members[target]).tolist()
            converged = bool(fitted.converged.all())
            paths.append(jobs.SamplePath(target, domains, examples, scores, converged))
    context.write(jobs.DomainsRun(spec, paths))


def refit(spec: jobs.RefitPath, context: JobContext) -> None:
    """Chooses C by leaving out each domain, and then fits on every example."""
    corpus, fitter = _fitter(spec.model, context)
    rows, features = np.arange(len(fitter.x)), Extraction.read(corpus.files[0])
    best, _, temperature = fitter.choose(rows, corpus.domain)
    fitted = fitter.fit(rows)
    model = SavedModel(
        corpus.classes,
        spec.model.log2_c[best],
        spec.model.normalise,
        bool(fitter.converged[best]),
        FittedBackbone(context.names.backbone, features.settings.encoding, features.weights),
        features.feature_names,
        calibration=Calibration(temperature, corpus.domains),
    )
    context.write(model, {"coef": fitted.coef[best], "intercept": fitted.intercept[best]})


def export_model(spec: jobs.ExportModel, context: JobContext) -> None:
    """Adds the preprocessing, and the accuracy to expect from the nested domain-wise runs."""
    model, by_domain, sizes = SavedModel.read(context.input("refit")), defaultdict(list), {}
    for run in map(jobs.LinearRun.read, context.inputs("runs")):
        if run.curves.domain_wise:
            (domain,) = run.settings.split.test
            by_domain[domain].append(run.curves.oracle[run.chosen["domain_wise"]])
            sizes[domain] = len(run.arrays("labels")["labels"])
    if by_domain:
        grid = np.transpose(list(by_domain.values()))
        found = Expectation.of("accuracy", grid, list(sizes), list(sizes.values()))
        expected = ExpectedAccuracy(found.mean, min(found.by_domain.values()), found.by_domain)
        model = replace(model, expected_accuracy=expected, expectation=found)
    backbone, path = model.backbone, context.runtime.backbones[context.names.backbone].path
    network = with_statistics(backbone.network, backbone.weights, path)
    table = context.runtime.datasets[context.names.dataset].reading.table
    model = replace(model, backbone=replace(backbone, network=network, path=path), table=table)
    context.write(model, model.arrays("coef", "intercept"))


def _fitter(model: jobs.SvcPath, context: JobContext) -> tuple[Dataset, PathFitter]:
    corpus = Dataset.read(Index.read(context.input("features")).by_domain)
    x = corpus.read_features()
    if model.normalise == "l2":
        unit_rows(x)
    standardise = model.normalise == "standard"
    svc = Svc(model.solver, model.loss, model.multiclass, model.intercept_scaling, standardise)
    return corpus, PathFitter(x, corpus.label, 2.0 ** np.array(model.log2_c), svc)
