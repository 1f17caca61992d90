"""The job of the method `ensemble`, which weighs its members and writes their average's run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names
from dgflow.data.table_encoding import TableEncoding
from dgflow.evaluation.ensembling import (
    AVERAGING_BY_TASK,
    Averaging,
    average,
    fit_weights,
    validation_loss,
)
from dgflow.evaluation.metrics import Outputs, mean_over_groups, score_by_domain, score_by_group
from dgflow.experiments.run import VALIDATION_GROUPS, VALIDATION_LABELS, Configuration, Run, Trial
from dgflow.experiments.selected import SelectedModel, select_model
from dgflow.experiments.unit import MethodId
from dgflow.jobs.context import JobContext, JobRequest
from dgflow.methods.ensemble import Ensemble, FitEnsemble
from dgflow.methods.ensemble_predictor import (
    EnsemblePredictor,
    Member,
    MemberSettings,
    count_columns,
)
from dgflow.methods.feature_source import FeatureSet
from dgflow.methods.registry import method_kind, read_run

Members = Mapping[str, SelectedModel]
"""Each candidate's selected model, by the candidate's name."""


class Blend(NamedTuple):
    """The weights above 0 by member, and the outputs of that average on the validation examples."""

    weights: dict[str, float]
    validation: Outputs


def fit_ensemble(spec: FitEnsemble, context: JobContext) -> None:
    """Weigh the members on their validation examples, and write the run of their average."""
    runs_of = context.demand if spec.split.is_refit else context.inputs
    members = {name: select_member(runs_of(name)) for name in spec.members}
    blend = weigh(members)
    first_run = members[next(iter(blend.weights))].run
    task = first_run.task
    labels, predictions, groups = blend.validation
    temperature = task.fit_temperature(_averaging_of(first_run).to_outputs(predictions), labels)
    validation = blend.validation.with_temperature(temperature)
    configuration = Configuration(
        trial=0,
        setting=0,
        hyperparameters=blend.weights,
        validation=mean_over_groups(score_by_group(*validation)),
        temperature=temperature,
        in_domain_temperature=temperature,
    )
    arrays = {
        VALIDATION_LABELS: labels,
        VALIDATION_GROUPS: groups,
        configuration.validation_array: validation.probabilities.astype(task.stored_type),
    }

    encoding = TableEncoding()
    if spec.split.is_refit:
        encoding = _encoding_for_all([members[name].run for name in blend.weights])
        predictor = _predictor(members, blend.weights, encoding, context.request)
        prefix = configuration.weights_prefix
        arrays |= {prefix + name: array for name, array in predictor.to_arrays().items()}
    else:
        test = _test_outputs(members, blend.weights).with_temperature(temperature)
        test = test._replace(probabilities=test.probabilities.astype(task.stored_type))
        configuration = replace(configuration, test=score_by_domain(*test, first_run.domains))
        arrays |= {"labels": test.labels, "domain": test.groups}
        arrays[configuration.test_array] = test.probabilities

    run = Run(
        method=MethodId(Ensemble.kind, Ensemble.kind),
        split=spec.split,
        seed=spec.seed,
        classes=first_run.classes,
        domains=first_run.domains,
        rule=first_run.rule,
        trials=(Trial(0, {}, []),),
        configurations=[configuration],
        has_all_configurations=True,
        n_tried=1,
        table_encoding=encoding,
        is_calibrated_on_left_out_domains=first_run.is_calibrated_on_left_out_domains,
        has_in_domain_temperature=not first_run.is_calibrated_on_left_out_domains,
        class_counts=first_run.class_counts,
        notes=_notes(members),
    )
    context.write(run, arrays)


def select_member(run_files: Sequence[Path]) -> SelectedModel:
    """Return a candidate's model with the lowest loss, whatever the comparison's metric."""
    runs = [read_run(path) for path in run_files]
    return select_model(runs, _averaging_of(runs[0]).loss)


def feature_set_of(member: SelectedModel, refit: JobRequest) -> FeatureSet:
    """Return the features that a refitted member takes."""
    (feature_set,) = method_kind(member.run.method.kind).feature_sets(member, refit)
    return feature_set


def weigh(members: Members) -> Blend:
    """Return the members' weights, and the validation outputs that calibrate their average.

    A member can be blended only with those that were validated on the same examples. The methods
    that leave out domains come first in `members`, and their blend gives the validation outputs.
    The networks form a second blend, which gets half of the weight. They are validated on domains
    that they trained on, which is easier, so they get none if their loss is higher even so.
    """
    by_validation_set: dict[tuple[bytes, bytes], dict[str, Outputs]] = defaultdict(dict)
    for name, member in members.items():
        if member.configuration.has_validation_outputs:
            (outputs,) = member.run.validation_outputs(member.configuration)
            # A network that has diverged has no predictions.
            if not np.isnan(outputs.probabilities).any():
                examples = (outputs.labels.tobytes(), outputs.groups.tobytes())
                by_validation_set[examples][name] = _calibrated(member, outputs)
    if not by_validation_set:
        raise DgflowError(
            "the ensemble has nothing to average, because every other candidate diverged or kept "
            "no validation outputs. Add `boosting` to `methods`, or take `ensemble` out."
        )

    first, *others = map(_blend, by_validation_set.values())
    first_loss = validation_loss(first.validation)
    blends = [first, *(b for b in others if validation_loss(b.validation) <= first_loss)]
    weights = {
        name: weight / len(blends) for blend in blends for name, weight in blend.weights.items()
    }
    return Blend(weights, first.validation)


def _averaging_of(run: Run) -> Averaging:
    return AVERAGING_BY_TASK[run.task.name]


def _blend(outputs_by_name: Mapping[str, Outputs]) -> Blend:
    """Return the best average of members that were validated on the same examples."""
    outputs = list(outputs_by_name.values())
    weights = fit_weights(outputs)
    mean = average([member.probabilities for member in outputs], weights)
    weight_by_name = dict(zip(outputs_by_name, weights.tolist(), strict=True))
    chosen = {name: weight for name, weight in weight_by_name.items() if weight > 0}
    return Blend(chosen, outputs[0]._replace(probabilities=mean))


def _calibrated(member: SelectedModel, outputs: Outputs) -> Outputs:
    """Return a member's calibrated outputs, in which an unseen class keeps its probability of 0."""
    temperature = member.run.temperature(member.configuration)
    averaging = _averaging_of(member.run)
    scores = averaging.to_outputs(outputs.probabilities.astype(np.float64))
    return outputs._replace(probabilities=averaging.to_predictions(scores, temperature))


def _test_outputs(members: Members, weights: Mapping[str, float]) -> Outputs:
    """Return the average's predictions for the test examples."""
    outputs = []
    for name in weights:
        member = members[name]
        outputs.append(_calibrated(member, member.run.test_outputs(member.configuration)))
    mean = average([member.probabilities for member in outputs], np.array(list(weights.values())))
    return outputs[0]._replace(probabilities=mean)


def _encoding_for_all(runs: Sequence[Run]) -> TableEncoding:
    """Return an encoding that knows every run's categories, and leaves the cells as they are."""
    encodings = [run.table_encoding for run in runs]
    columns = []
    for versions in zip(*(encoding.columns for encoding in encodings), strict=True):
        categories = dict.fromkeys(text for column in versions for text in column.categories)
        columns.append(replace(versions[0], categories=tuple(categories)))
    return TableEncoding(tuple(columns), encodings[0].medians, keeps_cells=True)


def _predictor(
    members: Members, weights: Mapping[str, float], encoding: TableEncoding, refit: JobRequest
) -> EnsemblePredictor:
    """Return the model of a refit, which takes its members' distinct features side by side."""
    first_columns: dict[FeatureSet, int] = {}
    n_columns = 0
    fitted_members = []
    for name, weight in sorted(weights.items()):
        member = members[name]
        run = member.run
        predictor = method_kind(run.method.kind).predictor(member)
        preprocessing = run.preprocessing()
        feature_set = feature_set_of(member, refit.on_demand[name][0])
        if feature_set not in first_columns:
            first_columns[feature_set] = n_columns
            n_columns += count_columns(preprocessing, predictor)
        settings = MemberSettings(
            kind=run.method.kind,
            weight=weight,
            temperature=member.configuration.temperature * run.temperature(member.configuration),
            first_column=first_columns[feature_set],
            normalise=run.normalised,
            table_encoding=run.table_encoding,
        )
        fitted_members.append(Member(settings, preprocessing, predictor))
    return EnsemblePredictor(fitted_members, encoding.columns, run.task.name)


def _notes(members: Members) -> list[str]:
    """Return a note on any candidates whose runs cannot be weighed."""
    names = [name for name, m in members.items() if not m.configuration.has_validation_outputs]
    if not names:
        return []
    return [
        f"The ensemble leaves out {join_names(names)}, whose runs kept no validation outputs. "
        "Delete those runs to include them."
    ]
