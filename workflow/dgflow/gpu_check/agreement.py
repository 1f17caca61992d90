"""The CUDA tests: each raises unless the device gives what the CPU does, or what it gave before."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pkgutil import iter_modules

import numpy as np
import torch
from torch import Tensor, nn
from torch.testing import assert_close
from torchvision.models import resnet18

from dgflow.backbones.extractor import Extractor
from dgflow.backbones.loading import Images
from dgflow.backbones.networks import Backbone
from dgflow.backbones.preprocessing import IMAGENET
from dgflow.gpu_check.samples import CLASSES, Search, built_in, features, labels_of, photo
from dgflow.jobs.device import choose_kernels
from dgflow.training import algorithms
from dgflow.training.algorithm import Algorithm
from dgflow.training.loop import train
from dgflow.training.network import Classifier, two_layer_network
from dgflow.training.search import Override
from dgflow.training.trial import Trial

CPU = torch.device("cpu")
# Each unlike the others, and with penalties that begin before, at and after a graph's capture.
UNEVEN: dict[str, Override] = {
    "dropout": [0, 0.5, 0.1],
    "batch_size": [5, 9, 4],
    "anneal_steps": [1, 2, 5],
    "lr": [0.01, 0.02],
    "average_from": 1,
    "adversary_dropout": 0,
}
SHAPES = ((96, 64), (40, 40), (300, 50), (30, 120))


def stacks_train_as_single_trials_do(device: torch.device) -> None:
    for algorithm in (each for each in _algorithms() if each.stackable):
        for options in ({}, {"by_class": True}, {"samples_domains": True}):
            ours, theirs = (_heads(algorithm, each, **options) for each in (device, CPU))
            stack, alone = ([search.trial(n) for n in range(3)] for search in (ours, theirs))
            losses = _losses(stack, range(9)), torch.cat([_losses([t], range(9)) for t in alone], 1)
            _require_close(algorithm, *losses)
            _require_close(
                algorithm, *([t.network.weights() for t in each] for each in (stack, alone))
            )


def a_stack_never_waits_for_the_device(device: torch.device) -> None:
    for algorithm in (each for each in _algorithms() if each.static):
        steps = train([_heads(algorithm, device).trial(n) for n in range(3)], range(12), interval=4)
        for _ in range(2):
            next(steps)
        torch.cuda.set_sync_debug_mode("error")
        try:
            list(steps)
        finally:
            torch.cuda.set_sync_debug_mode("default")


def every_algorithm_goes_on_from_a_cpus_checkpoint(device: torch.device) -> None:
    def new_model(like: Tensor) -> Classifier:
        blocks = [nn.Sequential(nn.Conv2d(n, 4, 3, 1, 1), nn.Tanh()) for n in (3, 4)]
        return Classifier(nn.Sequential(*blocks, nn.Flatten()), 36, CLASSES).to(like)

    for algorithm in _algorithms():
        first, second = (
            Search(
                algorithm, features(60, (3, 3, 3), like), partial(new_model, like), UNEVEN
            ).trial(1)
            for like in (_double_on(CPU), _double_on(device))
        )
        _losses([first], range(3))
        second.restore(deepcopy(first.snapshot()))
        _require_close(algorithm, *(_losses([trial], range(3, 6)) for trial in (first, second)))


def augmentation_is_the_cpus(device: torch.device) -> None:
    requests = [(np.arange(24), seed) for seed in (0, 1, None)]
    ours, theirs = (list(_images(each).load(requests)) for each in (device, CPU))
    assert_close(ours, theirs, check_device=False, rtol=0, atol=1e-4)


def features_are_the_cpus(device: torch.device) -> None:
    def extracted(on: torch.device, precision: str) -> Tensor:
        extractor = Extractor(_backbone(), on.type, 2, 5, precision=precision)
        return torch.from_numpy(extractor(range(12), _photo, lambda count: None))

    exact = extracted(CPU, "float32")
    assert_close(extracted(device, "float32"), exact, rtol=1e-4, atol=1e-4)
    cosines = torch.cosine_similarity(extracted(device, "bfloat16"), exact)
    assert_close(cosines, torch.ones_like(cosines), rtol=0, atol=1e-3)


def fine_tuning_resumes_exactly(device: torch.device) -> None:
    def new_model() -> Classifier:
        return Classifier(_backbone(), 512, CLASSES, mixed_precision=True).to(device)

    search = Search(built_in("erm"), _images(device), new_model, UNEVEN | {"lr": 1e-4})
    unbroken, stopped, resumed = (search.trial(2) for _ in range(3))
    choose_kernels(device, deterministic=True)
    try:
        _losses([unbroken], range(4))
        _losses([stopped], range(2))
        resumed.restore(stopped.snapshot())
        _losses([resumed], range(2, 4))
    finally:
        # Some of those kernels wait for the host, which a later stack's graph could not.
        choose_kernels(device, deterministic=False)
    assert_close(resumed.network.weights(), unbroken.network.weights(), rtol=0, atol=0)


TESTS: tuple[Callable[[torch.device], None], ...] = (
    stacks_train_as_single_trials_do,
    a_stack_never_waits_for_the_device,
    every_algorithm_goes_on_from_a_cpus_checkpoint,
    augmentation_is_the_cpus,
    features_are_the_cpus,
    fine_tuning_resumes_exactly,
)


def _algorithms() -> list[Algorithm]:
    def whole(name: str) -> Algorithm:
        alone = built_in(name)
        return alone if alone.has("loss") or alone.has("training_step") else built_in("erm", name)

    return [whole(module.name) for module in iter_modules(algorithms.__path__)]


def _double_on(device: torch.device) -> Tensor:
    """In float32, rounding would grow chaotically with the steps."""
    return torch.zeros((), dtype=torch.float64, device=device)


def _heads(algorithm: Algorithm, device: torch.device, **options: bool) -> Search:
    like = _double_on(device)
    examples = features(90, (6,), like)
    return Search(
        algorithm, examples, lambda: two_layer_network(6, 12, CLASSES).to(like), UNEVEN, **options
    )


def _losses(trials: list[Trial], steps: range) -> Tensor:
    return torch.stack([losses for _, losses in train(trials, steps, interval=4)])


def _require_close(algorithm: Algorithm, ours: object, theirs: object) -> None:
    assert_close(
        ours, theirs, check_device=False, rtol=1e-5, atol=1e-6, msg=f"{algorithm.name}: {{}}".format
    )


def _photo(row: int) -> bytes:
    return photo(row, SHAPES[row % len(SHAPES)])


def _images(device: torch.device) -> Images:
    return Images(_photo, labels_of(24), 32, device, workers=2, cache_bytes=1e9)


def _backbone() -> Backbone:
    torch.manual_seed(0)
    network = resnet18()
    network.fc = nn.Identity()
    return Backbone(network, IMAGENET, 32).eval()
