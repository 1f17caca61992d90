"""Reads the names in an experiment's `backbones`, where `a+b` joins the backbones `a` and `b`."""

from collections.abc import Collection, Iterable, Mapping

from dgflow.core.errors import config_error, suggest


def parts_of(name: str, known: Collection[str]) -> tuple[str, ...]:
    """Return the backbones that a name joins, in alphabetical order, or else the name alone.

    `known` has the names of the config's backbones. One of those is never split.

    Examples
    --------
    >>> parts_of("vit + resnet", known=["resnet", "vit"])
    ('resnet', 'vit')
    """
    if name in known:
        return (name,)
    return tuple(sorted(part.strip() for part in name.split("+")))


def checked_backbones(key: str, names: Iterable[str], known: Collection[str]) -> list[str]:
    """Return an experiment's backbones, or raise a config error about the setting `key`.

    A joined backbone gets one name however it was written, and so one set of files and results.
    """
    standard_names = set()
    for name in names:
        parts = parts_of(name, known)
        where = f" in '{name}'" if len(parts) > 1 else ""
        for part in parts:
            if not part:
                raise config_error(key, f"'{name}' needs a backbone on each side of a `+`.")
            if part not in known:
                raise config_error(key, f"unknown backbone '{part}'{where}. {suggest(part, known)}")
            if parts.count(part) > 1:
                raise config_error(key, f"'{name}' joins '{part}' with itself. Name it only once.")

        standard_name = "+".join(parts)
        if standard_name != name and standard_name in known:
            raise config_error(
                key,
                f"'{name}' would be stored under the same name as your own backbone "
                f"'{standard_name}'. Rename your backbone.",
            )
        standard_names.add(standard_name)
    return sorted(standard_names)


def joined_display_names(
    backbones: Iterable[str], known: Collection[str], display_names: Mapping[str, str]
) -> dict[str, str]:
    """Return what to call those joined backbones that have a display name, or whose parts do."""
    by_parts = {parts_of(name, known): shown for name, shown in display_names.items()}
    joined_names = {}
    for name in backbones:
        parts = parts_of(name, known)
        if parts in by_parts:
            joined_names[name] = by_parts[parts]
        elif any(part in display_names for part in parts):
            joined_names[name] = " + ".join(display_names.get(part, part) for part in parts)
    return joined_names
