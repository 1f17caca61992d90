"""Checks the config's `display_names` and `display_order` while planning."""

from collections.abc import Mapping, Sequence

from dgflow.core.errors import config_error, require_known
from dgflow.experiments.unit import ExperimentUnit
from dgflow.report.maths import plain_name


def check_display_names(display_names: Mapping[str, str]) -> None:
    """Raise a `DgflowError` if a display name has maths that cannot be typeset."""
    names_by_plain_form: dict[str, str] = {}
    for name, display_name in display_names.items():
        key = f"display_names.{name}"
        try:
            plain_form = plain_name(display_name)
        except ValueError as error:
            problem = str(error)
            problem += "" if problem.endswith((".", "?")) else "."
            raise config_error(key, problem) from None
        other = names_by_plain_form.setdefault(plain_form, name)
        if display_names[other] != display_name:
            raise config_error(
                key,
                f"reads as '{plain_form}' in plain text, and so does the display name of "
                f"'{other}'. Make them differ by more than their fonts.",
            )


def check_display_order(order: Sequence[str], units: Sequence[ExperimentUnit]) -> None:
    """Raise a `DgflowError` if the order repeats a name, or has one that no experiment has."""
    known = set()
    for unit in units:
        known.update([unit.names.dataset, unit.names.backbone, *unit.domains])
        known.update(method.algorithm for method in unit.methods)
    kind = "method, backbone, dataset or domain"
    require_known("display_order", kind, order, sorted(known - {""}))
    for name in order:
        if order.count(name) > 1:
            raise config_error("display_order", f"lists '{name}' more than once.")
