"""`dgflow run`: Snakemake on the packaged workflow, with a quiet terminal."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from dgflow.cli.quiet import QuietLog
from dgflow.core.errors import DgflowError
from dgflow.core.layout import PROFILES, WORKFLOW

# With any of these, Snakemake's own output is what the user wants to see.
_WANTS_DETAIL = re.compile(
    r"-[a-zA-Z]*[npqe]|--(dry|verbose|quiet|print|profile|workflow-profile|executor|report|lint|list|unlock).*"
)


def run(arguments: Sequence[str]) -> int:
    def given(pattern: str) -> bool:
        return any(re.match(pattern, word) for word in arguments)

    if not Path("config.yaml").exists() and not given(
        r"--configfile|--directory|-d$|--config\b|-C$"
    ):
        raise DgflowError("there is no config.yaml in this folder. Write one with `dgflow init`.")
    has_profile = given("--profile") or "SNAKEMAKE_PROFILE" in os.environ
    detailed = has_profile or any(map(_WANTS_DETAIL.fullmatch, arguments))
    command = [
        *(sys.executable, "-m", "snakemake", "--rerun-incomplete"),
        *(() if detailed else ("--quiet", "rules", "host", "reason")),
        *(
            ()
            if has_profile or given(r"--cores|--jobs|-[a-zA-Z]*[cj](\d*|all)$")
            else ("--cores", "all")
        ),
        *("--snakefile", str(WORKFLOW / "Snakefile")),
        *_with_packaged_profile(arguments),
    ]
    # Snakemake looks on the PATH for its own helpers, which sit beside this interpreter.
    os.environ["PATH"] = os.pathsep.join(
        [str(Path(sys.executable).parent), os.environ.get("PATH", "")]
    )
    if detailed:
        os.execv(command[0], command)
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, errors="replace"
    ) as snakemake:
        # Ctrl-C reaches Snakemake by itself; wait while it cleans up.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda number, _: snakemake.send_signal(number))
        log = QuietLog()
        for line in snakemake.stderr or ():
            if shown := log.shown(line.rstrip("\n")):
                print(shown, file=sys.stderr, flush=True)
    return snakemake.returncode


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
