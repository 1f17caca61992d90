"""Tests of the progress bars, and of a run's other output while they are shown."""

import io
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
from rich.console import Console

from dgflow.console.progress_bars import ProgressBars
from dgflow.core.progress import JobProgress
from dgflow.jobs.job import Cost, Job, Names
from dgflow.pipeline.forecast import Forecast
from dgflow.studies.shared.jobs import IndexRuns
from helpers import OWN_ESTIMATOR, blobs, config_for, experiment, write_config

SHOW_CURSOR = "\x1b[?25h"
HIDE_CURSOR = "\x1b[?25l"
ERASE_LINE = "\x1b[2K"
# In a job, this reports its progress until it is stopped, and then warns once the bars are there.
ENDLESS_JOB = """
import time
from dgflow.core.progress import progress, terminal
if terminal.job:
    with progress("Counting", 5000, "sheep") as bar:
        for count in range(3000):
            time.sleep(0.1)
            bar.update()
            if count == 30:
                terminal.write("dgflow: warning: [red]odd\\x1b[2J name")
"""


def drawn(bars, now, width=100):
    output = io.StringIO()
    Console(file=output, width=width).print(bars.render(now))
    return [" ".join(re.sub("[━╸╺]", "", line).split()) for line in output.getvalue().splitlines()]


def test_the_bars_count_each_stage_and_show_what_is_running():
    features = [f"results/features/birds/vit/{domain}.parquet" for domain in "abc"]
    run = "results/runs/compare/birds/vit/a/seed0/svc.npz"
    forecast = Forecast()
    names = Names("compare", "birds", "[red]vit\n")
    forecast.expect(Job(IndexRuns(), names, [file], {}, Cost()) for file in [*features, run])
    for output in [*features, run]:
        forecast.begin(output, 1, now=0)
    forecast.end(features[0], now=2)
    forecast.fail(features[2])
    bars = ProgressBars(forecast)
    bars.note(JobProgress(features[1], 30, 40, "30/40 [bold]images"))

    _, *stages, time_line, first_job, second_job = drawn(bars, now=65)
    assert stages == ["Extract features 1/3 jobs", "Train and test 0/1 jobs"]
    assert time_line.startswith("0:01:05 so far")
    assert first_job == "Storing the features of b 30/40 [bold]images"
    assert second_job == r"Training linear on [red]vit\u000a (a, seed 0) 0:01:05"
    assert drawn(bars, now=65, width=50)[-1].endswith("… 0:01:05")


def test_a_terminal_gets_bars_and_whole_messages_and_is_sound_after_ctrl_c(tmp_path):
    np.savez(tmp_path / "toy.npz", **blobs())
    (tmp_path / "own.py").write_text(OWN_ESTIMATOR + ENDLESS_JOB)
    study = experiment("compare", methods=["Own"], held_out=["a"], seeds=[0])
    write_config(tmp_path, config_for("toy.npz", study, algorithms={"Own": {"path": "own.py"}}))

    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "dgflow", "run", "compare_runs"],
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"},
        stdin=subprocess.DEVNULL,
        stdout=terminal,
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        os.close(terminal)
        received = b""
        # Reading raises an error once every process has closed the terminal.
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                received += chunk
                if b"sheep" in received and b"odd" in received:
                    run.send_signal(signal.SIGINT)
    os.close(screen)

    shown = received.decode()
    assert run.returncode == 128 + signal.SIGINT, shown
    assert "Train and test" in shown and re.search(r"Training Own .* \d+/5000 sheep", shown)
    assert f"{ERASE_LINE}dgflow: warning: [red]odd\\u001b[2J name\r\n" in shown
    assert f"{ERASE_LINE}dgflow: stopped by SIGINT." in shown
    assert shown.rindex(SHOW_CURSOR) > shown.rindex(HIDE_CURSOR)
    assert shown.endswith(ERASE_LINE) and "\0" not in shown
