"""Lists the algorithms' hyperparameters for the reference, from their search spaces."""

from importlib import import_module

from dgflow.training.algorithms import BUILT_IN_MODULES
from dgflow.training.search import SPACES, Like, LogUniform, OneOf, Uniform, Whole
from generated_tables.markdown import print_table

Distribution = Uniform | OneOf | Whole | Like


def shared() -> None:
    """Print the hyperparameters that every algorithm has, with the exceptions to their ranges."""
    usual = SPACES["other"]
    exceptions = {"head": "a head in a comparison", "lora": "LoRA", "small": "raw pixels"}
    rows = []
    for name, distribution in usual.items():
        rows.append([f"`{name}`", "usually", *_describe(distribution)])
        for space, case in exceptions.items():
            if SPACES[space][name] != distribution:
                rows.append(["", f"for {case}", *_describe(SPACES[space][name])])
    print_table(["Hyperparameter", "When", "Default", "Range"], rows)


def by_algorithm() -> None:
    """Print each built-in algorithm's and add-on's own hyperparameters, in alphabetical order."""
    modules = [import_module(f"dgflow.training.algorithms.{name}") for name in BUILT_IN_MODULES]
    rows = []
    for module in sorted(modules, key=lambda module: module.NAME.lower()):
        for position, (name, distribution) in enumerate(getattr(module, "SEARCH", {}).items()):
            algorithm = f"`{module.NAME}`" if position == 0 else ""
            rows.append([algorithm, f"`{name}`", *_describe(distribution)])
    print_table(["Algorithm", "Hyperparameter", "Default", "Range"], rows)


def _describe(distribution: Distribution) -> tuple[str, str]:
    """Return a distribution's default and its range, in words."""
    if isinstance(distribution, Whole):
        return _describe(distribution.within)
    if isinstance(distribution, Like):
        return f"as `{distribution.name}`", f"as `{distribution.name}`"
    default = _format(distribution.default)
    if isinstance(distribution, OneOf):
        if distribution.options == (distribution.default,):
            return default, "fixed"
        return default, "one of " + ", ".join(map(_format, distribution.options))
    interval = f"{_format(distribution.low)} to {_format(distribution.high)}"
    if isinstance(distribution, LogUniform):
        return default, f"{interval}, log-uniform"
    return default, interval


def _format(value: object) -> str:
    """Return a number with at most three significant digits, or any other value as code."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return f"`{value}`"
    if value >= 100:
        return f"{value:,.0f}"
    return f"{value:.3g}".replace("e-0", "e-")
