"""Translate a caller's relative paths into paths from the project's folder, where a run works."""

import copy
import os
from pathlib import Path
from typing import Any

SECTIONS_WITH_PATHS = ("datasets", "backbones", "algorithms")


def path_from_project(path: Path, project: Path) -> Path:
    """Return a path that leads from the project to where `path` leads from the current folder.

    A relative path stays relative, so that a project can be moved together with its data.
    """
    if path.is_absolute():
        return path
    return Path(os.path.relpath(path.parent.resolve() / path.name, project))


def with_paths_from_project(config: dict[str, Any], project: Path) -> dict[str, Any]:
    """Return a copy of a config, which is not validated yet, with its paths translated.

    A path that leads nowhere from the current folder is left alone, as it may be in the project.
    """
    config = copy.deepcopy(config)
    _translate(config, "data_dir", project)
    for section in SECTIONS_WITH_PATHS:
        entries = config.get(section)
        if isinstance(entries, dict):
            for entry in entries.values():
                _translate(entry, "path", project)
    return config


def _translate(block: object, key: str, project: Path) -> None:
    if not isinstance(block, dict):
        return
    path = block.get(key)
    if path and isinstance(path, str) and Path(path).exists():
        block[key] = str(path_from_project(Path(path), project))
