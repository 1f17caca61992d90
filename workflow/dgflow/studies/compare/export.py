"""The job that refits a comparison's candidate on every domain, and exports it as a model."""

from collections.abc import Sequence
from dataclasses import replace

from dgflow.core.errors import DgflowError
from dgflow.evaluation.decision import Decision
from dgflow.evaluation.selection import Choice
from dgflow.experiments.run import Run
from dgflow.experiments.selected import SelectedModel, select_model
from dgflow.jobs.context import JobContext
from dgflow.methods.feature_source import distinct_sources
from dgflow.methods.registry import method_kind
from dgflow.models.export import list_backbones, write_model
from dgflow.models.record import Calibration, SavedModel
from dgflow.models.seen_examples import remember_training_data
from dgflow.models.summarising import summarise_training_data
from dgflow.studies.compare.export_check import checked_decision
from dgflow.studies.compare.jobs import ExportCandidate, candidate_key
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.left_out import LeftOutPredictions
from dgflow.studies.compare.new_domain_factor import is_calibrated_on_latest_domain
from dgflow.studies.compare.results import CompareResults


def export_model(spec: ExportCandidate, context: JobContext) -> None:
    """Rank the spec's candidates, refit the recommended one, and write its model."""
    manifests = next(iter(context.inputs("manifests")), None)
    units = []
    for unit in spec.units:
        runs = context.inputs(f"runs/{unit.names.backbone}")
        units.append(CompareResults(unit, runs, display_names={}, manifest_index=manifests))
    leaderboard = Leaderboard(units, spec.margin, spec.alpha)
    if not leaderboard.candidates:
        raise DgflowError(f"no test domain has a value of {leaderboard.metric.title} to choose by.")
    candidate = leaderboard.candidates[leaderboard.recommended]

    key = candidate_key(candidate.unit.backbone, candidate.name)
    refits = [candidate.unit.read_run(path) for path in context.demand(key)]
    selected = select_model(refits, leaderboard.metric)
    run = selected.run
    method = method_kind(run.method.kind)
    refit_job = context.request.on_demand[key][0]
    feature_sets = method.feature_sets(selected, refit_job)
    sources = distinct_sources(feature_sets)
    backbones, positions = list_backbones(feature_sets)
    predictor = method.predictor(selected)

    model = SavedModel(
        classes=run.classes,
        method=candidate.name,
        method_kind=method.kind,
        log2_c=selected.setting("log2_c"),
        converged="not_converged" not in selected.flags and "diverged" not in selected.flags,
        backbone=backbones[0],
        other_backbones=backbones[1:],
        feature_sets=positions,
        normalise=run.normalised,
        table_encoding=run.table_encoding,
        feature_names=sources[0].feature_names,
        table=spec.table,
        label_type=spec.label_type,
        choice=_choice(selected, refits, leaderboard),
        expectation=leaderboard.expectation,
    )
    left_out = LeftOutPredictions(leaderboard)
    if run.classes:
        has_varied_runs = not candidate.unit.has_collapsed(candidate.name)
        decision = checked_decision(selected, predictor, refit_job, has_varied_runs)
        model = _with_decision(model, decision, selected, left_out)
        model = model.with_answers(left_out.answers, leaderboard.settings.is_forward)
    else:
        model = replace(model, interval=left_out.interval)
    model, seen_examples = remember_training_data(model, refit_job.inputs, context)
    time_order = run.split.sources(run.domains) if run.split.forward else []
    summary = summarise_training_data(model, feature_sets, refit_job, context, time_order)
    write_model(
        context,
        model,
        run.preprocessing(),
        predictor,
        seen_examples=seen_examples,
        training_summary=summary,
        embed_backbone=True,
        tuned_weights=[source.tuned_weights for source in sources],
    )


def _with_decision(
    model: SavedModel, decision: Decision, selected: SelectedModel, left_out: LeftOutPredictions
) -> SavedModel:
    """Return a classifier's header with its calibration and its decision rule."""
    calibration = _calibration(selected, left_out)
    # The decision is for the stored probabilities, whose temperature may be another.
    decision = decision.scaled(selected.configuration.temperature / calibration.temperature)
    repaired_calibration = Calibration(
        calibration.temperature / decision.slope, calibration.domains, decision.biases
    )
    return replace(model, calibration=repaired_calibration, class_offsets=decision.offsets)


def _calibration(selected: SelectedModel, predictions: LeftOutPredictions) -> Calibration:
    """Return the temperature that suits a new domain."""
    leaderboard = predictions.leaderboard
    configuration = selected.configuration
    run = selected.run
    train_only = leaderboard.units[0].train_only
    left_out = [domain for domain in run.domains if domain not in train_only]
    if run.split.forward:
        left_out = [fold.validation for fold in run.split.forward_folds(train_only)]
    if run.is_calibrated_on_left_out_domains:
        return Calibration(configuration.temperature, left_out)
    if is_calibrated_on_latest_domain(run):
        return Calibration(configuration.in_domain_temperature, left_out[-1:])
    factor = predictions.factor.fit()
    return Calibration(configuration.in_domain_temperature * factor, leaderboard.held_out)


def _choice(selected: SelectedModel, refits: Sequence[Run], leaderboard: Leaderboard) -> Choice:
    """Return the record of how the candidate and its configuration were chosen."""
    run = selected.run
    configuration = selected.configuration
    metric = selected.chosen_by.name
    validation = selected.validation
    if selected.chosen_by != selected.metric:
        validation = configuration.validation.get(metric)

    candidates = {}
    if len(leaderboard.candidates) > 1:
        for index in leaderboard.ranking:
            candidates[leaderboard.name(index)] = leaderboard.means[index]
    return Choice(
        metric=metric,
        rule=run.rule,
        validation=validation,
        hyperparameters=configuration.hyperparameters,
        tried=sum(refit.n_tried for refit in refits),
        flags=selected.flags,
        seed=run.seed,
        domains=run.domains,
        trial=configuration.trial,
        step=selected.setting("step"),
        candidates=candidates,
        margin=leaderboard.margin if candidates and leaderboard.prefers_simpler else None,
    )
