"""`dgflow estimate`: the jobs, hours and disk that a run still needs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from snakemake.utils import available_cpu_count

from dgflow.cli.run import require_config
from dgflow.core.gpus import SHARES_OF_A_CARD, visible_cards
from dgflow.core.names import listed
from dgflow.estimate.needs import Estimator, Need
from dgflow.estimate.timings import cores_at_once
from dgflow.inputs.jobs import DownloadDataset, FetchWeights
from dgflow.jobs.device import available_device
from dgflow.jobs.job import Spec
from dgflow.pipeline.config import load_config

MOST_ROWS = 14


def estimate(files: Sequence[Path], cores: int | None) -> int:
    if not files:
        require_config()
    config, cores = load_config(files), cores or available_cpu_count()
    device = available_device(config.device, "the config says `device: cuda`")
    if not (needs := list(Estimator(config, device).needs())):
        print("Nothing to be done.")
        return 0
    cards = len(visible_cards()) if device.type == "cuda" else 0
    _show(needs, cores_at_once(cores), cards)
    on = f"{cores} core{'s' * (cores > 1)}" + f" and {cards} GPU{'s' * (cards > 1)}" * bool(cards)
    print(f"\nTimes are for {on} of this machine, from a short timing on it.")
    fetches = (n.job.names for n in needs if _downloads(n.job.spec))
    if names := [each.dataset or each.backbone for each in fetches]:
        print(f"Not counted are any downloads of {listed(names)}.")
    return 0


def _show(needs: Sequence[Need], cores: float, cards: int) -> None:
    def seconds(need: Need) -> float:
        if not need.is_on_gpu:
            return need.seconds / cores
        return need.seconds / min(cores, cards * SHARES_OF_A_CARD**need.job.cost.can_share_gpu)

    rows: dict[str, list[Need]] = defaultdict(list)
    for need in needs:
        names = need.job.names
        other = "data and features" if names.dataset or names.backbone else "tables and report"
        rows[names.experiment or other].append(need)
    dearest = sorted(rows, key=lambda name: -sum(map(seconds, rows[name])))
    if len(rest := dearest[MOST_ROWS:]) > 1:
        rows[f"{len(rest)} others"] = [need for name in rest for need in rows.pop(name)]
    width = max(map(len, [*rows, "Experiment"]))
    print(f"{'Experiment':<{width}}{'Jobs':>9}{'Time':>12}{'Disk':>11}")
    for name, own in [*rows.items(), ("Total", needs)]:
        time, disk = _time(sum(map(seconds, own))), _size(sum(n.job.cost.disk_mb for n in own))
        print(f"{name:<{width}}{len(own):>9,}{time:>12}{disk:>11}")


def _downloads(spec: Spec) -> bool:
    return isinstance(spec, DownloadDataset) or (isinstance(spec, FetchWeights) and not spec.sha256)


def _time(seconds: float) -> str:
    if seconds < 60:
        return f"{max(1, seconds):.0f} s"
    if seconds < 3600:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 3600:,.{int(seconds < 360_000)}f} h"


def _size(megabytes: float) -> str:
    return f"{max(1, megabytes):.0f} MB" if megabytes < 1000 else f"{megabytes / 1000:,.1f} GB"
