"""Name the files of the project in the current folder that several commands use."""

from pathlib import Path

from dgflow.core.errors import DgflowError

CONFIG_FILE = Path("config.yaml")
PROJECT_SLURM_PROFILE = Path("workflow/profiles/slurm")


def require_config() -> None:
    """Raise an error unless the current folder has a config.yaml."""
    if not CONFIG_FILE.exists():
        raise DgflowError("there is no config.yaml in this folder. Write one with `dgflow init`.")
