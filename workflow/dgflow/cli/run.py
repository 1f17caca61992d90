"""`dgflow run`: Snakemake on the packaged workflow, with a quiet terminal."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from dgflow.core.errors import DgflowError
from dgflow.core.gpus import SHARES_OF_A_CARD, visible_cards
from dgflow.core.layout import DEFAULT_PROFILE, PROFILES, WORKFLOW

# With any of these, Snakemake's own output is what the user wants to see.
_WANTS_DETAIL = re.compile(
    r"-[a-zA-Z]*[npqe]|--(dry|verbose|quiet|print|profile|workflow-profile|executor|report|lint|list|unlock|logger).*"
)


def run(arguments: Sequence[str]) -> NoReturn:
    os.execv(sys.executable, snakemake_command(arguments))


def require_config() -> None:
    if not Path("config.yaml").exists():
        raise DgflowError("there is no config.yaml in this folder. Write one with `dgflow init`.")


def snakemake_command(arguments: Sequence[str]) -> list[str]:
    def given(pattern: str) -> bool:
        return any(re.match(pattern, word) for word in arguments)

    names_config = given(r"--configfile|--directory|-d$|--config\b|-C$")
    if not names_config:
        require_config()
    has_profile = given("--profile") or "SNAKEMAKE_PROFILE" in os.environ
    own = Path("profiles/default")
    has_own_default = own.exists() and not own.samefile(DEFAULT_PROFILE)
    has_workflow_profile = has_own_default or given("--workflow-profile")
    # dgflow's defaults come first, so that the user's own flags and profiles win.
    options = [] if has_workflow_profile else ["--workflow-profile", "none"]
    if not (has_profile or has_workflow_profile):
        options += ["--rerun-triggers", "mtime", "--rerun-incomplete", "--scheduler", "greedy"]
    elif "none" not in arguments:
        options += ["--profile", str(DEFAULT_PROFILE)]
        if has_profile and not given("--profile"):
            options += ["--profile", os.environ["SNAKEMAKE_PROFILE"]]
    if not (has_profile or any(map(_WANTS_DETAIL.fullmatch, arguments))):
        options += ["--logger", "dgflow"]
    if not (has_profile or given(r"--cores|--jobs|-[a-zA-Z]*[cj](\d*|all)$")):
        options += ["--cores", "all"]
    if not (has_profile or given("--res")) and (cards := visible_cards()):
        options += [
            "--resources",
            f"gpu={len(cards)}",
            f"gpu_shares={SHARES_OF_A_CARD * len(cards)}",
        ]
    options += ["--snakefile", str(WORKFLOW / "Snakefile"), *_with_packaged_profile(arguments)]
    # Snakemake looks on the PATH for its own helpers, which sit beside this interpreter.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    return [sys.executable, "-m", "snakemake", *options]


def _with_packaged_profile(arguments: Sequence[str]) -> list[str]:
    """Lets `--profile slurm` mean this folder's workflow/profiles/slurm, or else the package's."""
    words = [
        part
        for word in arguments
        for part in (word.split("=", 1) if word.startswith("--profile=") else [word])
    ]
    for index, (flag, name) in enumerate(zip(words, words[1:], strict=False), start=1):  # noqa: RUF007
        if flag == "--profile" and name.rstrip("/") in ("slurm", "workflow/profiles/slurm"):
            candidates = (Path(name), Path("workflow/profiles/slurm"), PROFILES / "slurm")
            words[index] = str(next(path for path in candidates if path.is_dir()))
    return words
