"""Refits a candidate on every domain, and writes it as a model that stands alone."""

from dataclasses import replace

import numpy as np

from dgflow.backbones.preprocessing import with_statistics
from dgflow.core.errors import DgflowError
from dgflow.core.store import Arrays, read_arrays
from dgflow.core.typed_json import decode
from dgflow.inputs.jobs import Extraction
from dgflow.jobs.context import JobContext, JobRequest
from dgflow.jobs.index import Index
from dgflow.models.record import BACKBONE_ARRAYS, Calibration, Choice, FittedBackbone, SavedModel
from dgflow.networks.flags import read_run
from dgflow.networks.jobs import FineTune, NetworkRun
from dgflow.studies.compare.jobs import LINEAR, CandidateRun, ExportCandidate, candidate_key
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.left_out import LeftOut
from dgflow.studies.compare.results import CompareResults, Winner, winner_among

LAYERS = {
    "head.weight": "coef",
    "head.bias": "intercept",
    "body.0.weight": "hidden_coef",
    "body.0.bias": "hidden_intercept",
    "centre": "centre",
    "scale": "scale",
}


def export_model(spec: ExportCandidate, context: JobContext) -> None:
    units = [CompareResults(c, context.inputs(f"runs/{c.names.backbone}"), {}) for c in spec.units]
    standings = Leaderboard(units, spec.margin)
    if not standings.candidates:
        raise DgflowError(f"no test domain has a value of {standings.metric_name} to choose by.")
    candidate = standings.candidates[standings.recommended]
    key = candidate_key(candidate.unit.backbone, candidate.method)
    read = CandidateRun.read if candidate.method == LINEAR else read_run
    runs: list[CandidateRun | NetworkRun] = [read(file) for file in context.demand(key)]
    entrants = [Winner(candidate.method, "", run, each) for run in runs for each in run.finalists]
    refit = winner_among(entrants, standings.settings.metric)

    weights, choice = _weights(refit), _choice(refit, standings)
    backbone, feature_names, arrays = _backbone(context, context.request.on_demand[key][0], weights)
    model = SavedModel(
        refit.run.classes,
        refit.finalist.setting if refit.is_linear else None,
        refit.run.normalised,
        not {"not_converged", "diverged"}.intersection(choice.flags),
        backbone,
        feature_names,
        method=candidate.method,
        table=spec.table,
        calibration=_calibration(refit, standings),
        choice=choice,
        expectation=standings.expectation,
    )
    context.write(
        model, {LAYERS[name]: weights[name] for name in LAYERS if name in weights} | {**arrays}
    )


def _weights(refit: Winner) -> Arrays:
    prefix = f"trial{refit.finalist.trial}/{refit.finalist.setting}/"
    stored = read_arrays(refit.run.path)[1]
    weights = {
        name.removeprefix(prefix): array
        for name, array in stored.items()
        if name.startswith(prefix) or name in LAYERS
    }
    if not np.isfinite(weights["head.weight"]).all():
        raise DgflowError(f"{refit.method} diverged in every trial, so it has no model to give.")
    return weights


def _calibration(refit: Winner, standings: Leaderboard) -> Calibration:
    if refit.is_linear:
        return Calibration(refit.finalist.temperature, refit.run.domains)
    temperature = refit.finalist.random_temperature * LeftOut(standings).factor()
    return Calibration(temperature, standings.units[0].held_out)


def _choice(refit: Winner, standings: Leaderboard) -> Choice:
    run, finalist, metric = refit.run, refit.finalist, standings.settings.metric
    if isinstance(run, NetworkRun):
        drawn, tried = refit.snapshot(run).trial.hyperparameters, standings.settings.trials
    else:
        drawn, tried = {"log2_c": finalist.setting}, len(run.log2_c)
    how = metric, refit.rule, finalist.validation[metric], drawn, tried
    choice = Choice(*how, refit.flags(metric).split(), run.settings.seed, run.domains)
    if not refit.is_linear:
        choice = replace(choice, trial=finalist.trial, step=finalist.setting)
    if len(standings.candidates) == 1:
        return choice
    scores = {standings.name(index): standings.means[index] for index in standings.ranking}
    return replace(choice, candidates=scores, margin=standings.margin)


def _backbone(
    context: JobContext, refit: JobRequest, weights: Arrays
) -> tuple[FittedBackbone, tuple[str, ...], Arrays]:
    """With the names of a table's features, and the backbone's own arrays."""
    name, is_finetuned = refit.names.backbone, "weights" in refit.inputs
    feature_names: tuple[str, ...] = ()
    if is_finetuned:
        encoding = decode(FineTune, refit.spec).encoding
        pretrained = NetworkRun.read(refit.outputs[0]).weights
    else:
        features = Extraction.read(Index.read(refit.inputs["features"][0]).files[0])
        encoding, pretrained = features.settings.encoding, features.weights
        feature_names = features.feature_names
    local = context.runtime.backbones[name].path
    described = FittedBackbone(name, with_statistics(encoding, pretrained, local), pretrained)
    if pretrained is None:
        return described, feature_names, {}

    from dgflow.backbones.portable import packed

    tuned = {n.removeprefix("body."): a for n, a in weights.items() if n.startswith("body.network")}
    architecture, arrays = packed(encoding, pretrained, local, tuned)
    described = replace(described, architecture=architecture, finetuned=is_finetuned)
    return described, (), {BACKBONE_ARRAYS + name: array for name, array in arrays.items()}
