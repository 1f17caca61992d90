"""Find out whether the user's datasets, weights or algorithms have changed since a run began."""

from collections.abc import Callable

from dgflow.core.errors import DgflowError
from dgflow.core.names import normalise_name
from dgflow.inputs.jobs import FetchWeights, ListDomains
from dgflow.inputs.plan import InputPlanner
from dgflow.jobs.job import Job, Jobs, Spec
from dgflow.networks.algorithms import Algorithms
from dgflow.networks.jobs import AlgorithmCode
from dgflow.pipeline.plan import Plan


def changed_inputs(plan: Plan) -> list[str]:
    """Return a description of each input that is no longer what the plan was made from.

    Data and weights are read again only if the size or one of the times of a file has changed.
    """
    config = plan.config
    inputs = InputPlanner(config.datasets, config.backbones, Jobs(), config.precision, widths={})
    algorithms = Algorithms(plan.runtime.algorithms)

    def has_same_examples(job: Job) -> bool:
        return inputs.manifests(job.names.dataset).planned_key == job.planned_key

    def has_same_weights(job: Job) -> bool:
        return inputs.weights(job.names.backbone)[0].planned_key == job.planned_key

    def has_same_files(code: AlgorithmCode) -> bool:
        return algorithms.known[normalise_name(code.name)].source == code

    changed = []
    for job in plan.jobs.of(ListDomains):
        if not _holds(has_same_examples, job):
            changed.append(f"the dataset '{job.names.dataset}'")
    for job in plan.jobs.of(FetchWeights):
        if not _holds(has_same_weights, job):
            changed.append(f"the weights of '{job.names.backbone}'")
    for code in _planned_algorithms(plan):
        if not _holds(has_same_files, code):
            changed.append(f"the algorithm '{code.name}'")
    return changed


def _holds(check: Callable[..., bool], planned: object) -> bool:
    """Return the check's answer, or False if the input has become unusable."""
    try:
        return check(planned)
    except (DgflowError, OSError):
        return False


def _planned_algorithms(plan: Plan) -> list[AlgorithmCode]:
    """Return each algorithm, add-on and estimator that some job of the plan runs."""
    codes: set[AlgorithmCode] = set()
    for job in plan.jobs.of(Spec):
        for setting in vars(job.spec).values():
            if isinstance(setting, AlgorithmCode):
                codes.update(setting.parts or [setting])
    return sorted(codes, key=lambda code: code.name)
