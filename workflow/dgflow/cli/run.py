"""`dgflow run` runs the project in the current folder."""

from collections.abc import Sequence

from dgflow.api.arguments import split_arguments
from dgflow.api.project import require_config
from dgflow.api.snakemake_call import prepare_snakemake

CONFIG_OPTIONS = ("--configfile", "--config", "--directory")


def run(arguments: Sequence[str]) -> int:
    """Run Snakemake with the user's targets and options, and return its exit status."""
    command_line = split_arguments(arguments)
    if not command_line.has(*CONFIG_OPTIONS):
        require_config()
    return prepare_snakemake(command_line).execute()
