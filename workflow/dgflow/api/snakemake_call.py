"""Run Snakemake on the packaged workflow, with defaults that suit dgflow.

Snakemake runs in this very process, so a signal to the command is a signal to the run.
"""

import argparse
import os
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import snakemake.cli
from snakemake.common.argparse import ArgumentParser as SnakemakeParser
from snakemake.utils import available_cpu_count

from dgflow.api.arguments import BriefParser, CommandLine, Option, join_options
from dgflow.api.project import PROJECT_SLURM_PROFILE
from dgflow.core.errors import DgflowError
from dgflow.core.gpus import SHARES_OF_A_CARD, visible_cards
from dgflow.core.layout import DEFAULT_PROFILE, PROFILES, WORKFLOW
from dgflow.pipeline.config import Config, load_config

# Snakemake uses this profile without being asked, if the project has it.
PROJECT_DEFAULT_PROFILE = Path("profiles/default")

# With any of these, the user wants to see Snakemake's own output.
VERBOSE_OPTIONS = (
    "--dry-run",
    "--executor",
    "--lint",
    "--list-changes",
    "--list-conda-envs",
    "--list-input-changes",
    "--list-params-changes",
    "--list-rules",
    "--list-target-rules",
    "--list-untracked",
    "--logger",
    "--print-compilation",
    "--printshellcmds",
    "--quiet",
    "--report",
    "--reporter",
    "--unlock",
    "--verbose",
    "--workflow-profile",
)


class SnakemakeCall(NamedTuple):
    """Snakemake's parser, and the settings that it has read from the flags and the profiles."""

    parser: argparse.ArgumentParser
    settings: argparse.Namespace

    @property
    def is_local(self) -> bool:
        """Whether the jobs run on this machine."""
        return self.settings.executor in (None, "local")

    @property
    def n_cores(self) -> int:
        """The number of cores of a local run, for which `--jobs` means the same as `--cores`."""
        return min(self.settings.cores or self.settings.jobs, available_cpu_count())

    def load_config(self, *first_files: Path) -> Config:
        """Return the config as Snakemake will read it, with `--configfile` and `--config`."""
        files = [*first_files, *map(Path, self.settings.configfile or [])]
        return load_config(files, snakemake.cli.parse_config(self.settings.config))

    def execute(self) -> int:
        """Run Snakemake, and return its exit status."""
        # Snakemake looks on the PATH for programs that are installed beside this interpreter.
        programs = Path(sys.executable).parent
        os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ.get('PATH', '')}"
        try:
            with self._progress_display():
                has_succeeded = snakemake.cli.args_to_api(self.settings, self.parser)
        except Exception as error:
            # Snakemake reports a run's errors itself, so this one is about its settings.
            raise DgflowError(str(error)) from error
        return 0 if has_succeeded else 1

    def _progress_display(self) -> AbstractContextManager[None]:
        """Return a context that draws progress bars, if a terminal shows dgflow's brief output."""
        if not (sys.stderr.isatty() and self.is_local and "dgflow" in self.settings.logger):
            return nullcontext()
        # A run that draws no bars is spared these imports.
        from dgflow.console.live_display import LiveDisplay, can_redraw
        from dgflow.console.progress_bars import ProgressBars
        from dgflow.pipeline.forecast import forecast

        return LiveDisplay(ProgressBars(forecast)) if can_redraw() else nullcontext()


def prepare_snakemake(command_line: CommandLine) -> SnakemakeCall:
    """Check the user's options, and add dgflow's defaults for whatever they leave open."""
    profiles = [option.values[0] for option in command_line.options if option.name == "--profile"]
    if not profiles and "SNAKEMAKE_PROFILE" in os.environ:
        profiles = [os.environ["SNAKEMAKE_PROFILE"]]

    # dgflow's defaults come before the user's options, so that the user's win.
    options = [Option("--snakefile", [str(WORKFLOW / "Snakefile")])]
    options += _profile_options(command_line, profiles)
    if not profiles and not command_line.has(*VERBOSE_OPTIONS):
        options.append(Option("--logger", ["dgflow"]))
    options += [option for option in command_line.options if option.name != "--profile"]

    call = _parse([*command_line.positionals, *join_options(options)])
    if call.is_local:
        _use_whole_machine(call.settings)
    return call


def _parse(arguments: list[str]) -> SnakemakeCall:
    """Let Snakemake parse its arguments, and turn any complaint into a short error."""
    try:
        with patch.object(SnakemakeParser, "error", BriefParser.error):
            call = SnakemakeCall(*snakemake.cli.parse_args(arguments))
        snakemake.cli.parse_config(call.settings.config)
    except Exception as error:  # Each option's parser raises a class of its own.
        raise DgflowError(str(error)) from error
    return call


def _profile_options(command_line: CommandLine, profiles: list[str]) -> list[Option]:
    """Return the options that apply the user's profiles, with dgflow's defaults beneath them."""
    has_workflow_profile = _has_default_profile() or command_line.has("--workflow-profile")
    options = []
    if not has_workflow_profile:
        # As a workflow profile, dgflow's defaults would override the user's `--profile`.
        options.append(Option("--workflow-profile", ["none"]))

    if not profiles and not has_workflow_profile:
        # With no other profile to give way to, the defaults can be plain flags.
        options.append(Option("--rerun-triggers", ["mtime"]))
        options.append(Option("--rerun-incomplete", []))
        options.append(Option("--scheduler", ["greedy"]))
    elif "none" not in profiles:
        options.append(Option("--profile", [str(DEFAULT_PROFILE)]))
    return options + [Option("--profile", [_find_profile(name)]) for name in profiles]


def _has_default_profile() -> bool:
    """Return whether the project has a default profile that is not dgflow's own."""
    if not PROJECT_DEFAULT_PROFILE.exists():
        return False
    return not PROJECT_DEFAULT_PROFILE.samefile(DEFAULT_PROFILE)


def _find_profile(name: str) -> str:
    """Return the project's SLURM profile or else the package's. Other names are left alone."""
    if name.rstrip("/") not in ("slurm", PROJECT_SLURM_PROFILE.as_posix()):
        return name
    for folder in (Path(name), PROJECT_SLURM_PROFILE):
        if folder.is_dir():
            return str(folder)
    return str(PROFILES / "slurm")


def _use_whole_machine(settings: argparse.Namespace) -> None:
    """Give a local run all cores and all GPUs, except where a flag or a profile sets a limit."""
    if settings.cores is None and settings.jobs is None:
        settings.cores = available_cpu_count()

    n_gpus = len(visible_cards())
    if n_gpus:
        limits = {"gpu": n_gpus, "gpu_shares": SHARES_OF_A_CARD * n_gpus}
        for name in limits.keys() - set(settings.resources):
            settings.resources[name] = limits[name]
