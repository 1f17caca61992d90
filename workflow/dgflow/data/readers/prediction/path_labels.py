"""Find the labels of new images or texts in their paths.

Unlike a dataset, such an input need not have domains. The model's classes are known, though, and
show which level of folders holds the labels.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from dgflow.core.names import tidy
from dgflow.data.readers.layout import PathPattern, RoleValues
from dgflow.data.readers.walking import PathParts
from dgflow.data.readers.words import CONTAINER_NAMES, common_prefix, strip_split_name

IsClass = Callable[[str], bool]


def roles_by_layout(
    paths: Sequence[str], parents: PathParts, layout: PathPattern, is_label: IsClass
) -> list[RoleValues] | None:
    """Return each path's roles by the dataset's layout, or None if that finds no label.

    The layout may start above the input, among its `parents`, or in a folder below it.
    """
    if "label" not in layout.fields or not paths:
        return None
    is_label = cache(is_label)
    split_paths = [(*parents, *tidy(path).split("/")) for path in paths]
    n_levels = layout.pattern.count("/") + 1
    highest_start = max(0, len(parents) + 1 - n_levels)

    best_roles = None
    most_labels = 0
    for start in range(highest_start, max(map(len, split_paths))):
        matches = [layout.matches("/".join(parts[start:])) for parts in split_paths]
        roles = [ways[0] if ways else {} for ways in matches]
        n_labels = sum(is_label(values.get("label", "")) for values in roles)
        if n_labels > most_labels:
            best_roles = roles
            most_labels = n_labels
    return best_roles


def roles_by_folders(paths: Sequence[str], is_class: IsClass) -> list[RoleValues] | None:
    """Return each path's label and domain, or None if no folder is named like a class.

    The labels are at the level where most files have a known class, and the folders above are the
    domain. So `class/file`, `domain/class/file` and `test/class/file` are all understood.
    """
    is_class = cache(is_class)
    folders = [tuple(tidy(path).split("/")[:-1]) for path in paths]
    files_per_level = Counter(
        level for folder in folders for level, name in enumerate(folder) if is_class(name)
    )
    if not files_per_level:
        return None
    # If domains and classes are both numbered, the deeper level has the classes.
    usual_level = max(files_per_level, key=lambda level: (files_per_level[level], level))

    labels = {}
    domains = {}
    for folder in set(folders):
        class_levels = [level for level, name in enumerate(folder) if is_class(name)]
        level = class_levels[-1] if class_levels else usual_level
        if usual_level in class_levels:
            level = usual_level
        if class_levels or (level < len(folder) and _says_something(folder[level])):
            labels[folder] = folder[level]
            domains[folder] = list(map(strip_split_name, filter(_says_something, folder[:level])))

    n_shared = len(common_prefix(domains.values()))
    roles = {
        folder: {"label": label, "domain": "/".join(domains[folder][n_shared:])}
        for folder, label in labels.items()
    }
    return [roles.get(folder, {}) for folder in folders]


def _says_something(name: str) -> bool:
    """Return False for the name of a folder that is a split or merely holds files."""
    return bool(strip_split_name(name)) and name.casefold() not in CONTAINER_NAMES
