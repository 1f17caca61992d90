"""Makes the splits of `splits: forward`, which train on earlier domains and test on the next.

Nothing about a split may depend on a domain that is later than its test domain. Appending a domain
to the data therefore adds one split, and leaves the others and their runs as they are.
"""

from dgflow.core.errors import config_error, require_known
from dgflow.core.names import join_names, quoted
from dgflow.data.splits import Split
from dgflow.data.time_order import time_order
from dgflow.experiments.plan import UnitPlan
from dgflow.studies.compare.settings import CompareExperiment, Forward

MOST_TEST_DOMAINS = 100
"""Every test domain costs a fit of every method, so more than this must be named in `held_out`."""
MOST_NAMES_SHOWN = 12


def domains_in_time_order(unit: UnitPlan[CompareExperiment]) -> list[str]:
    """Return the unit's domains from earliest to latest, or raise a config error."""
    key = f"{unit.config_path}.splits"
    setting = unit.experiment.splits
    dataset = unit.names.dataset
    if isinstance(setting, Forward):
        require_known(f"{key}.forward", "domain", setting.forward, unit.domains)
        if missing := [quoted(name) for name in unit.domains if name not in setting.forward]:
            raise config_error(
                f"{key}.forward",
                f"must list every domain of '{dataset}', and lacks {join_names(missing)}. Add "
                "them, or leave them out with the dataset's `ignore_domains`.",
            )
        return list(setting.forward)

    order = time_order(unit.domains, unit.inputs.datasets[dataset].day_first)
    if order is None:
        names = [quoted(name) for name in unit.domains[:MOST_NAMES_SHOWN]]
        if len(unit.domains) > MOST_NAMES_SHOWN:
            names.append("...")
        raise config_error(
            key,
            f"the names of the domains of '{dataset}' do not show their order in time. Give it as "
            f"`{{forward: [{', '.join(names)}]}}`, with the earliest first. For dates such as "
            "01/02/2020, set the dataset's `day_first` instead.",
        )
    return order


def forward_splits(unit: UnitPlan[CompareExperiment]) -> dict[str, Split]:
    """Return a split for each domain that can be tested on. `unit.domains` must be in time order.

    Selection needs an earlier domain to train on and a later one to validate on, so the first test
    domain is the third.
    """
    _refuse_dropped_duplicates(unit)
    named = unit.experiment.held_out
    splits = {}
    for position, domain in enumerate(unit.domains):
        if position == 0 or (named and domain not in named):
            continue
        split = Split(test=(domain,), train=tuple(unit.domains[:position]), forward=True)
        too_small = unit.small_domains_of(split)
        if split.forward_folds(too_small) and (named or domain not in too_small):
            splits[domain] = split
        _limit_test_domains(unit, len(splits))
    _require_test_domains(unit, splits)
    return splits


def _refuse_dropped_duplicates(unit: UnitPlan[CompareExperiment]) -> None:
    dataset = unit.names.dataset
    if unit.inputs.datasets[dataset].duplicates == "drop":
        raise config_error(
            f"{unit.config_path}.splits",
            f"forward splits cannot be used with `duplicates: drop` on '{dataset}', because a "
            "later copy could remove an example from an earlier domain. Use the default, "
            "`duplicates: keep`, which also stops copies from leaking.",
        )


def _limit_test_domains(unit: UnitPlan[CompareExperiment], n_splits: int) -> None:
    if n_splits > MOST_TEST_DOMAINS and not unit.experiment.held_out:
        raise config_error(
            f"{unit.config_path}.splits",
            f"forward splits would retrain every method for each of the {len(unit.domains):,} "
            f"domains of '{unit.names.dataset}'. Make fewer domains with the dataset's `period` "
            "(year, quarter or month), or name the domains to test on in `held_out`.",
        )


def _require_test_domains(unit: UnitPlan[CompareExperiment], splits: dict[str, Split]) -> None:
    """Raise a config error if no domain can be tested on, or one that `held_out` names cannot."""
    for name in unit.experiment.held_out or ():
        if name in unit.domains and name not in splits:
            raise config_error(
                f"{unit.config_path}.held_out",
                f"'{name}' is too early to test on. A forward split needs two domains before its "
                "test domain: one to train on, and a later one to select a model on.",
            )
    if splits:
        return
    large_enough = [name for name in unit.domains if name not in unit.train_only]
    count = f"{len(large_enough)} ({join_names(large_enough)})"
    if unit.train_only:
        count += " that are large enough"
    raise config_error(
        f"{unit.config_path}.splits",
        "forward needs three domains: one to train on, a later one to select a model on, and a "
        f"still later one to test on. '{unit.names.dataset}' has {count}. Use a shorter `period`, "
        f"or test on the last with `splits: [{{test: [{quoted(large_enough[-1])}]}}]`, which "
        "selects on random parts of the training data.",
    )
