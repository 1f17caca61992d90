"""Turns the setting `splits` into named splits of one dataset's domains."""

from dgflow.core.digest import digest
from dgflow.core.errors import config_error, require_known
from dgflow.data.splits import Split
from dgflow.experiments.plan import UnitPlan
from dgflow.methods.base import REFIT
from dgflow.methods.cross_validated import MOST_LEFT_OUT_SINGLY, N_FOLDS
from dgflow.studies.compare.forward_splits import forward_splits
from dgflow.studies.compare.settings import CompareExperiment, Folds, NamedSplit

ComparePlan = UnitPlan[CompareExperiment]


def make_splits(unit: ComparePlan) -> dict[str, Split]:
    """Return the splits that the unit's experiment asks for, by name."""
    setting = unit.experiment.splits
    if unit.experiment.is_forward:
        return forward_splits(unit)
    if isinstance(setting, list):
        return _named_splits(unit, setting)
    if isinstance(setting, Folds):
        return _folds_of_domains(unit, setting.folds)
    if setting == "single_source":
        return _single_source_splits(unit)
    if setting == "auto" and len(unit.held_out) > MOST_LEFT_OUT_SINGLY:
        return _folds_of_domains(unit, N_FOLDS)
    return {domain: Split(test=(domain,)) for domain in unit.held_out}


def refit_split(unit: ComparePlan) -> Split:
    """Return the split on which a candidate is refitted for export. It trains on every domain."""
    if unit.is_forward:
        return Split(test=(), train=tuple(unit.domains), forward=True)
    return REFIT


def _single_source_splits(unit: ComparePlan) -> dict[str, Split]:
    splits = {}
    for source in unit.domains:
        test = tuple(domain for domain in unit.held_out if domain != source)
        if test and source not in unit.train_only:
            splits[source] = Split(test, train=(source,))
    return splits


def _folds_of_domains(unit: ComparePlan, n_folds: int) -> dict[str, Split]:
    n_domains = len(unit.held_out)
    if n_folds > n_domains:
        message = (
            f"{n_folds} folds need {n_folds} test domains, and '{unit.names.dataset}' has "
            f"{n_domains}. Use fewer folds."
        )
        raise config_error(f"{unit.config_path}.splits.folds", message)
    # Domains with neighbouring names are often alike, so they are shuffled. The order does not
    # depend on the seed, so that every seed has the same splits.
    shuffled = sorted(unit.held_out, key=digest)
    splits = {}
    for fold in range(n_folds):
        test = sorted(shuffled[fold::n_folds])
        splits[f"fold{fold + 1}"] = Split(tuple(test))
    return splits


def _named_splits(unit: ComparePlan, entries: list[NamedSplit]) -> dict[str, Split]:
    if unit.experiment.held_out:
        message = "cannot be used with a list of `splits`, which names its own test domains."
        raise config_error(f"{unit.config_path}.held_out", message)
    splits: dict[str, Split] = {}
    for index, entry in enumerate(entries):
        key = f"{unit.config_path}.splits[{index}]"
        name = entry.name or f"split{index + 1}"
        split = _to_split(unit, entry, key)
        for earlier_name, earlier_split in splits.items():
            if earlier_name.casefold() == name.casefold():
                raise config_error(f"{key}.name", f"'{name}' is used twice.")
            if earlier_split == split:
                raise config_error(key, f"is the same split as '{earlier_name}'.")
        splits[name] = split
    return splits


def _to_split(unit: ComparePlan, entry: NamedSplit, key: str) -> Split:
    domains = unit.domains
    require_known(f"{key}.train", "domain", entry.train or (), domains)
    require_known(f"{key}.validation", "domain", entry.validation, domains)
    require_known(f"{key}.test", "domain", entry.test, domains)
    train = entry.train or sorted(set(domains) - {*entry.validation, *entry.test})
    if not train:
        raise config_error(f"{key}.train", "no domain is left to train on.")
    unit.require_splittable(f"{key}.validation", entry.validation)
    unit.require_splittable(f"{key}.test", entry.test)
    split = Split(tuple(entry.test), tuple(entry.validation), tuple(train))
    if unit.count_sources(split) == 0:
        unit.require_splittable(f"{key}.train", train)
    return split
