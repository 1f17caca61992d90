"""Starts one job. Run by its path, so that a job's environment needs only third-party libraries."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path


def work(arguments: Sequence[str], order: str) -> int:
    from dgflow.jobs.runner import main

    return main(arguments, order)


if __name__ == "__main__":
    # Not by way of sys.path, which would let in the neighbours of an installed package.
    spec = importlib.util.spec_from_file_location(
        "dgflow", Path(__file__).parents[1] / "__init__.py"
    )
    assert spec and spec.loader
    sys.modules["dgflow"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["dgflow"])

    from dgflow.core.threads import ONE_THREAD
    from dgflow.jobs.forking import run_forked

    os.environ.update(ONE_THREAD)
    try:
        sys.exit(run_forked(work, sys.argv[1:], sys.stdin.read()))
    except KeyboardInterrupt:
        sys.exit(130)
