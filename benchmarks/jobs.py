"""One seed of `linear` on 280 images, 29 jobs with little work, against the first release."""

import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import (
    SNAKEFILE,
    RealData,
    Rows,
    first_release,
    linear_study,
    project,
    side_by_side,
    snakemake,
)

COLUMNS = ("Backbone", "First release (CPU s)", "dgflow (CPU s)", "Ratio")
# It adopts orphans (PR_SET_CHILD_SUBREAPER), or the time of forked jobs would go uncounted.
METER = """
import contextlib, ctypes, os, subprocess, sys
ctypes.CDLL(None).prctl(36, 1)
subprocess.run(sys.argv[1:], check=True)
with contextlib.suppress(ChildProcessError):
    while os.wait():
        pass
print(os.times().children_user + os.times().children_system, file=sys.stderr)
"""


def cpu_seconds(data: Path, backbone: str, snakefile: Path) -> float:
    with project(linear_study(data, backbone)) as folder:
        said = snakemake(folder, snakefile=snakefile, within=[sys.executable, "-c", METER])
    return float(said.split()[-1])


def run(real: RealData) -> Rows:
    with first_release() as released:
        for backbone in ("resnet18_a1", "raw"):
            study = partial(cpu_seconds, real / "pacs_sample", backbone)
            before, now = side_by_side(partial(study, released), partial(study, SNAKEFILE))
            yield [backbone, f"{before:.0f}", f"{now:.0f}", f"{before / now:.1f}×"]
