"""Plans the setting `ablate`, which runs a method at each of several values of a hyperparameter.

A value's runs are those of the method itself with that one hyperparameter fixed. The others are
drawn by seed, trial and name, so they are the same at every value.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product

from dgflow.core.errors import config_error
from dgflow.core.names import normalise_name, slug
from dgflow.experiments.unit import AblationSpec
from dgflow.methods.base import Method
from dgflow.methods.registry import METHOD_KINDS
from dgflow.networks.algorithms import Algorithms, Hyperparameter, entries_for, fixed_override
from dgflow.networks.values import Value, format_value
from dgflow.studies.compare.splits import ComparePlan


def plan_ablations(units: Sequence[ComparePlan], methods: Sequence[Method]) -> None:
    """Add the runs of an experiment's ablations on one dataset. It has a unit for each backbone."""
    if not units[0].experiment.ablate:
        return
    values_by_prefix = _check_setting(units[0], methods)
    for method in methods:
        # The comparison already says why a method is skipped.
        if method.skip_reason() is None:
            for name, values in entries_for(method.prefixes, values_by_prefix).items():
                _plan_ablation(method, name, values)

    # The baseline may be on another backbone, so the tables and figures need all units.
    if any(unit.ablations for unit in units):
        for unit in units:
            unit.traits.add("ablations")


def _plan_ablation(method: Method, hyperparameter: str, values: list[Value]) -> None:
    """Add a method's runs at each value, for every split and seed."""
    unit = method.unit
    run_names = []
    for value in values:
        variant = method.with_override(hyperparameter, fixed_override(value))
        run_name = slug(f"{method.name} {hyperparameter}={format_value(value)}")
        run_names.append(run_name)
        for (split_name, split), seed in product(unit.splits.items(), unit.experiment.seeds):
            for run in variant.plan_runs(split, seed):
                # A network's path has the wildcard `algorithm`, and an estimator's `run_name`.
                unit.add_planned_run(
                    run, held_out=slug(split_name), algorithm=run_name, run_name=run_name
                )
    unit.ablations.append(AblationSpec(method.spec(), hyperparameter, values, run_names))


def _check_setting(
    unit: ComparePlan, methods: Sequence[Method]
) -> dict[str, dict[str, list[Value]]]:
    """Check `ablate`, and return its lists of values, keyed by prefix and by hyperparameter."""
    algorithms = Algorithms(unit.user_files)
    setting_key = f"{unit.config_path}.ablate"
    values_by_prefix: dict[str, dict[str, list[Value]]] = defaultdict(dict)
    for full_name, values in unit.experiment.ablate.items():
        key = f"{setting_key}.{full_name}"
        _refuse_self_tuning_method(key, full_name, algorithms)
        hyperparameter = algorithms.find_hyperparameter(setting_key, full_name)
        _require_method(key, hyperparameter, methods)
        values_by_name = values_by_prefix[hyperparameter.prefix]
        if hyperparameter.name in values_by_name:
            raise config_error(key, "this hyperparameter is listed twice, in different spellings.")
        values_by_name[hyperparameter.name] = _check_values(key, hyperparameter, values)
    return values_by_prefix


def _refuse_self_tuning_method(key: str, full_name: str, algorithms: Algorithms) -> None:
    """Raise a config error for a name such as `boosting.depth`."""
    method_name = normalise_name(full_name.rpartition(".")[0])
    is_built_in_method = any(method_name == kind.kind for kind in METHOD_KINDS)
    if is_built_in_method and method_name not in algorithms.known:
        raise config_error(
            key,
            f"the hyperparameters of `{method_name}` cannot be ablated. `ablate` takes those of an "
            "algorithm such as CORAL, or of your own scikit-learn estimator.",
        )


def _require_method(key: str, hyperparameter: Hyperparameter, methods: Sequence[Method]) -> None:
    """Raise a config error unless one of the experiment's methods has the hyperparameter."""
    if any(hyperparameter.prefix in method.prefixes for method in methods):
        return
    if hyperparameter.prefix:
        message = f"no method of this experiment uses {hyperparameter.prefix}. Add it to `methods`."
    else:
        message = "this experiment trains no network. Add an algorithm such as ERM to `methods`."
    raise config_error(key, message)


def _check_values(key: str, hyperparameter: Hyperparameter, values: list[Value]) -> list[Value]:
    """Return the values, after checking that each is valid and would give a row of its own."""
    values = hyperparameter.check(key, values)
    for text, count in Counter(map(format_value, values)).items():
        if count > 1:
            raise config_error(key, f"{text} is listed more than once.")
    if hyperparameter.declaration.is_integer:
        for value in values:
            if isinstance(value, float) and not value.is_integer():
                raise config_error(key, f"should list whole numbers, and {value} is not one.")
    return values
