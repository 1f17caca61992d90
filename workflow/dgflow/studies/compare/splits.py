"""Turns the setting `splits` into named splits of one dataset's domains."""

from dgflow.core.digest import digest
from dgflow.core.errors import config_error, require_known
from dgflow.data.splits import Split
from dgflow.experiments.plan import UnitPlan
from dgflow.studies.compare.jobs import FOLDS, MOST_LEFT_OUT_SINGLY
from dgflow.studies.compare.settings import CompareExperiment, Folds, NamedSplit


def splits_of(unit: UnitPlan[CompareExperiment]) -> dict[str, Split]:
    asked, targets = unit.experiment.splits, unit.held_out
    if asked == "auto" and len(targets) > MOST_LEFT_OUT_SINGLY:
        asked = Folds(folds=FOLDS)
    if isinstance(asked, list):
        return _named(unit, asked)
    if isinstance(asked, Folds):
        return _folds(unit, asked.folds)
    if asked == "single_source":
        tests = {source: tuple(d for d in targets if d != source) for source in unit.domains}
        return {source: Split(test, train=(source,)) for source, test in tests.items() if test}
    return {target: Split((target,)) for target in targets}


def _folds(unit: UnitPlan[CompareExperiment], count: int) -> dict[str, Split]:
    if count > len(unit.held_out):
        fault = f"'{unit.names.dataset}' has {len(unit.held_out)} domains to test, not {count}."
        raise config_error(f"{unit.key}.splits.folds", fault)
    # Shuffled, since neighbouring names are often alike; and not by seed, so that seeds pair up.
    shuffled = sorted(unit.held_out, key=digest)
    return {f"fold{i + 1}": Split(tuple(sorted(shuffled[i::count]))) for i in range(count)}


def _named(unit: UnitPlan[CompareExperiment], entries: list[NamedSplit]) -> dict[str, Split]:
    if unit.experiment.held_out:
        fault = "cannot go with a list of `splits`, which names its own test domains."
        raise config_error(f"{unit.key}.held_out", fault)
    splits: dict[str, Split] = {}
    for index, entry in enumerate(entries):
        key, name = f"{unit.key}.splits[{index}]", entry.name or f"split{index + 1}"
        for role in ("train", "validation", "test"):
            require_known(f"{key}.{role}", "domain", getattr(entry, role) or (), unit.domains)
        train = entry.train or sorted({*unit.domains} - {*entry.validation, *entry.test})
        if not train:
            raise config_error(f"{key}.train", "no domain is left to train on.")
        split = Split(tuple(entry.test), tuple(entry.validation), tuple(train))
        for earlier, same in splits.items():
            if earlier.casefold() == name.casefold():
                raise config_error(f"{key}.name", f"'{name}' is used twice.")
            if same == split:
                raise config_error(key, f"is the same split as '{earlier}'.")
        splits[name] = split
    return splits
