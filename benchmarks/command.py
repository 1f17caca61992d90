"""The CPU time of `dgflow compare` on a small table, beside a script that does the same search."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import CHECKOUT, RealData, Rows, dgflow_command, measure, require

METHODS = ("linear", "boosting", "forest")
COLUMNS = ("Program", *(f"`{method}` (%)" for method in METHODS), "CPU time (s)", "Ratio")
SCRIPT = Path(__file__).with_name("plain_comparison.py")
N_ROWS = 1000
N_FEATURES = 12
N_DOMAINS = 4
# The two programs draw their own random numbers, and their trees differ in detail.
MAX_POINTS_APART = 3


def run(test_data: RealData) -> Rows:
    """Yield the held-out accuracies and the time of the script, and then those of dgflow."""
    # An installed package has its bytecode already, so compiling it must not be timed.
    subprocess.run([sys.executable, "-m", "compileall", "-q", CHECKOUT / "workflow"], check=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_table().to_csv(folder / "table.csv", index=False)
        peer = measure([sys.executable, "-P", str(SCRIPT), "table.csv"], folder)
        ours = measure(dgflow_command("compare", "table.csv", "--cores", "1"), folder)
        leaderboard = pd.read_csv(folder / "results/tables/leaderboard.csv", index_col="method")

    peer_accuracies = 100 * pd.Series(json.loads(peer.stdout))[list(METHODS)]
    our_accuracies = 100 * leaderboard["score"][list(METHODS)]
    points_apart = (peer_accuracies - our_accuracies).abs().max()
    require(points_apart < MAX_POINTS_APART, f"an accuracy differs by {points_apart:.1f} points")

    programs = [
        ("a plain script", peer_accuracies, peer.cpu_seconds),
        ("`dgflow compare`", our_accuracies, ours.cpu_seconds),
    ]
    for program, accuracies, seconds in programs:
        cells = [f"{accuracy:.1f}" for accuracy in accuracies]
        yield [program, *cells, f"{seconds:.1f}", f"{peer.cpu_seconds / seconds:.1f}×"]


def make_table() -> pd.DataFrame:
    """Return a table of numbers with two noisy classes, whose domains have different means."""
    rng = np.random.default_rng(0)
    domains = np.arange(N_ROWS) % N_DOMAINS
    x = rng.normal(size=(N_ROWS, N_FEATURES))
    x += 0.5 * rng.normal(size=(N_DOMAINS, N_FEATURES))[domains]
    signal = x[:, 0] + x[:, 1] * x[:, 2] + 0.5 * x[:, 3]
    labels = (signal + rng.normal(size=N_ROWS) > 0).astype(int)

    table = pd.DataFrame(x.round(4), columns=[f"x{column}" for column in range(N_FEATURES)])
    return table.assign(domain=[f"site{domain}" for domain in domains], label=labels)
