"""`dgflow check-gpu` tests that this machine's GPU gives the right numbers, and then times it."""

from collections.abc import Iterable

import torch

from dgflow.core.gpus import lease_card
from dgflow.gpu_check import agreement, heads_speed, images_speed
from dgflow.gpu_check.images_speed import Photos
from dgflow.gpu_check.samples import features, photo
from dgflow.gpu_check.timing import Timing
from dgflow.jobs.device import available_device

WORKERS = 4
DISTINCT_PHOTOS = 32
IMAGE_SIZE = 224
ROW_FORMAT = "{:<44}{:>8}{:>8}{:>8}"


def check_gpu() -> int:
    """Test and time the GPU. Return the exit status, which is 1 if any test fails."""
    lease_card(patience=0)
    device = available_device("cuda", "this command needs a GPU", suggest_cpu=False)
    torch.set_num_threads(1)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n", flush=True)
    if not _run_tests(device):
        return 1
    _run_benchmarks(device)
    return 0


def _run_tests(device: torch.device) -> bool:
    """Run every test and print its outcome. Return whether all of them passed."""
    all_passed = True
    for test in agreement.TESTS:
        title = test.__name__.replace("_", " ").replace("cpus", "CPU's")
        try:
            test(device)
        except (AssertionError, RuntimeError) as error:
            print(f"FAILED  {title}: {error}", flush=True)
            all_passed = False
        else:
            print(f"ok      {title}", flush=True)
    return all_passed


def _run_benchmarks(device: torch.device) -> None:
    """Time heads, feature extraction and fine-tuning beside plain PyTorch."""
    print(f"\nSpeed on synthetic data, with {WORKERS} cores to load images:")

    examples = features(6000, shape=(512,), like=torch.zeros((), device=device))
    _print_table(
        "Heads, 20 trials (ms per trial and step)",
        heads_speed.timings(examples, trials=20, steps=900, plain_steps=25),
    )

    small_files = [photo(seed, (500, 375)) for seed in range(DISTINCT_PHOTOS)]
    small_photos = Photos(small_files, count=6400, size=IMAGE_SIZE)
    _print_table(
        "Extraction, 500 × 375 (ms per image)",
        images_speed.extraction(small_photos, device, WORKERS),
    )

    large_files = [photo(seed, (1024, 750)) for seed in range(DISTINCT_PHOTOS)]
    _print_table(
        "Extraction, 1,024 × 750 (ms per image)",
        images_speed.extraction(Photos(large_files, count=2048, size=IMAGE_SIZE), device, WORKERS),
    )

    large_photos = Photos(large_files, count=960, size=IMAGE_SIZE, augments=True)
    _print_table(
        "Fine-tuning, 1,024 × 750 (ms per 96 images)",
        images_speed.fine_tuning(large_photos, device, WORKERS, batch_size=32, steps=30),
    )


def _print_table(title: str, timings: Iterable[Timing]) -> None:
    """Print each timing as soon as it has been measured."""
    print()
    print(ROW_FORMAT.format(title, "plain", "dgflow", "ratio"))
    for timing in timings:
        print(ROW_FORMAT.format(*timing.cells()), flush=True)
