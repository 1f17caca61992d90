"""Where the package and its workflow files are, in a checkout or an installed wheel."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
WORKFLOW = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parents[1]
DEFAULT_CONFIG = WORKFLOW / "config.yaml"
PRESETS = WORKFLOW / "workflow" / "presets"
PROFILES = WORKFLOW / "workflow" / "profiles"
DEFAULT_PROFILE = WORKFLOW / "profiles" / "default"
