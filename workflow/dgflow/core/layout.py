"""Locate the package and its workflow files, in a checkout or in an installed wheel."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]

# WORKFLOW is the folder of the Snakefile. A wheel carries a copy of it inside the package.
_BUNDLE = PACKAGE / "bundle"
WORKFLOW = _BUNDLE if _BUNDLE.is_dir() else PACKAGE.parents[1]

DEFAULT_CONFIG = WORKFLOW / "config.yaml"
PRESETS = WORKFLOW / "workflow" / "presets"
PROFILES = WORKFLOW / "workflow" / "profiles"
DEFAULT_PROFILE = WORKFLOW / "profiles" / "default"
