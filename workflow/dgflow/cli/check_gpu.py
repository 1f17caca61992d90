"""`dgflow check-gpu`: whether this machine's GPU gives the right numbers, and how fast."""

from collections.abc import Iterable

import torch

from dgflow.core.gpus import lease_card
from dgflow.gpu_check import heads_speed, images_speed
from dgflow.gpu_check.agreement import TESTS
from dgflow.gpu_check.images_speed import Photos
from dgflow.gpu_check.samples import features, photo
from dgflow.gpu_check.timing import Timing
from dgflow.jobs.device import available_device

WORKERS = 4


def check_gpu() -> int:
    lease_card(patience=0)
    device = available_device("cuda", "this command checks a GPU", cpu_will_do=False)
    torch.set_num_threads(1)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n", flush=True)
    if not passes_tests(device):
        return 1
    print(f"\nOn synthetic data, with {WORKERS} cores for images:")
    _show(
        "Heads, 20 trials (ms a trial's step)",
        heads_speed.timings(features(6000, (512,), torch.zeros((), device=device)), 20, 900, 25),
    )
    small = Photos([photo(seed, (500, 375)) for seed in range(32)], 6400, 224)
    _show("Extraction, 500 × 375 (ms an image)", images_speed.extraction(small, device, WORKERS))
    large = Photos([photo(seed, (1024, 750)) for seed in range(32)], 960, 224, augments=True)
    _show(
        "Fine-tuning, 1,024 × 750 (ms a step of 96)",
        images_speed.fine_tuning(large, device, WORKERS, 32, 30),
    )
    return 0


def passes_tests(device: torch.device) -> bool:
    failed = 0
    for test in TESTS:
        name = test.__name__.replace("_", " ").replace("cpus", "CPU's")
        try:
            test(device)
            print(f"ok      {name}", flush=True)
        except (AssertionError, RuntimeError) as error:
            print(f"FAILED  {name}: {error}", flush=True)
            failed += 1
    return not failed


def _show(title: str, timings: Iterable[Timing]) -> None:
    line = "{:<44}{:>8}{:>8}{:>8}".format
    print(f"\n{line(title, 'plain', 'dgflow', 'ratio')}")
    for timing in timings:
        print(line(*timing.cells()), flush=True)
