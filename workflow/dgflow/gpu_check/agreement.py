"""Tests that a GPU gives the same numbers as the CPU, and the same numbers each time.

Each test takes a device, and raises an error if it fails. `dgflow check-gpu` prints the tests'
names as sentences. A "stack" is several trials that train together as one batched network.
"""

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.testing import assert_close
from torchvision.models import resnet18

from dgflow.backbones.extractor import Extractor
from dgflow.backbones.loading import Images
from dgflow.backbones.networks import Backbone
from dgflow.backbones.preprocessing import IMAGENET
from dgflow.gpu_check.samples import N_CLASSES, Search, built_in, features, make_labels, photo
from dgflow.jobs.device import choose_kernels
from dgflow.training import algorithms
from dgflow.training.algorithm import Algorithm
from dgflow.training.loop import train
from dgflow.training.network import Classifier, two_layer_network
from dgflow.training.recomputation import checkpoint_activations
from dgflow.training.search import Override
from dgflow.training.state import copy_to_cpu
from dgflow.training.trial import Trial

CPU = torch.device("cpu")
N_TRIALS = 3
CHECKPOINT_INTERVAL = 4
# These hyperparameters make the three trials differ from each other. Their penalties switch on
# before, at and after the step at which a CUDA graph is captured.
UNEVEN: dict[str, Override] = {
    "dropout": [0, 0.5, 0.1],
    "batch_size": [5, 9, 4],
    "anneal_steps": [1, 2, 5],
    "lr": [0.01, 0.02],
    "average_from": 1,
    "adversary_dropout": 0,
}
N_PHOTOS = 24
PHOTO_SIZES = ((96, 64), (40, 40), (300, 50), (30, 120))
IMAGE_SIZE = 32
RESNET18_WIDTH = 512
TRANSFORMER_WIDTH = 32


def stacks_train_as_single_trials_do(device: torch.device) -> None:
    """Test that a stack on the device has the losses and weights of single trials on the CPU."""
    for algorithm in _all_algorithms():
        if not algorithm.stackable:
            continue
        for options in ({}, {"by_class": True}, {"samples_domains": True}):
            stack = _make_head_trials(algorithm, device, **options)
            singles = _make_head_trials(algorithm, CPU, **options)

            stack_losses = _train(stack, range(9))
            single_losses = torch.cat([_train([trial], range(9)) for trial in singles], dim=1)
            _assert_agree(algorithm, stack_losses, single_losses)

            stack_weights = [trial.network.weights() for trial in stack]
            single_weights = [trial.network.weights() for trial in singles]
            _assert_agree(algorithm, stack_weights, single_weights)


def a_stack_never_waits_for_the_device(device: torch.device) -> None:
    """Test that nothing makes the CPU wait for the GPU after a stack's first two steps."""
    for algorithm in _all_algorithms():
        if not algorithm.static:
            continue
        stack = _make_head_trials(algorithm, device)
        training = train(stack, range(12), interval=CHECKPOINT_INTERVAL)
        next(training)
        next(training)
        torch.cuda.set_sync_debug_mode("error")
        try:
            list(training)
        finally:
            torch.cuda.set_sync_debug_mode("default")


def every_algorithm_goes_on_from_a_cpus_checkpoint(device: torch.device) -> None:
    """Test that a trial that was saved on the CPU continues with the same losses on the device."""
    for algorithm in _all_algorithms():
        original = _make_convolutional_trial(algorithm, CPU)
        resumed = _make_convolutional_trial(algorithm, device)
        _train([original], range(3))
        resumed.restore(deepcopy(original.snapshot()))

        original_losses = _train([original], range(3, 6))
        resumed_losses = _train([resumed], range(3, 6))
        _assert_agree(algorithm, original_losses, resumed_losses)


def augmentation_is_the_cpus(device: torch.device) -> None:
    """Test that a seed gives the same images on the device. The seed None means no augmentation."""
    requests = [(np.arange(N_PHOTOS), seed) for seed in (0, 1, None)]
    actual = list(_make_images(device).load(requests))
    expected = list(_make_images(CPU).load(requests))
    assert_close(actual, expected, check_device=False, rtol=0, atol=1e-4)


def features_are_the_cpus(device: torch.device) -> None:
    """Test that features match the CPU's in float32, and point the same way in bfloat16."""
    expected = _extract_features(CPU, "float32")
    assert_close(_extract_features(device, "float32"), expected, rtol=1e-4, atol=1e-4)
    cosines = torch.cosine_similarity(_extract_features(device, "bfloat16"), expected)
    assert_close(cosines, torch.ones_like(cosines), rtol=0, atol=1e-3)


def fine_tuning_resumes_exactly(device: torch.device) -> None:
    """Test that stopping and resuming a fine-tune changes no bit of its final weights."""

    def new_model() -> Classifier:
        model = Classifier(_make_backbone(), RESNET18_WIDTH, N_CLASSES, mixed_precision=True)
        return model.to(device)

    search = Search(built_in("erm"), _make_images(device), new_model, UNEVEN | {"lr": 1e-4})
    uninterrupted = search.trial(2)
    stopped = search.trial(2)
    resumed = search.trial(2)
    with _deterministic_kernels(device):
        _train([uninterrupted], range(4))
        _train([stopped], range(2))
        resumed.restore(copy_to_cpu(stopped.snapshot()))
        _train([resumed], range(2, 4))
    assert_close(resumed.network.weights(), uninterrupted.network.weights(), rtol=0, atol=0)


def a_transformer_repeats_exactly_with_activation_checkpointing(device: torch.device) -> None:
    """Test that attention and resized position embeddings give the same bits in each training."""

    def trained_weights(mixed_precision: bool, checkpoints_activations: bool) -> list[Tensor]:
        def new_model() -> Classifier:
            body = _Transformer().eval()
            if checkpoints_activations:
                checkpoint_activations(body, torch.zeros(1, *image_shape))
            return Classifier(body, TRANSFORMER_WIDTH, N_CLASSES, mixed_precision).to(device)

        examples = features(30, image_shape, like=torch.zeros((), device=device))
        trial = Search(built_in("erm"), examples, new_model, {"batch_size": 1}).trial(0)
        _train([trial], range(2))
        return trial.network.weights()

    # Each pixel is a token, and a GPU divides attention among threads only if there are many.
    image_shape = (3, 20, 20)
    with _deterministic_kernels(device):
        # The precision decides which kernel of attention runs.
        for mixed_precision in (False, True):
            plain = trained_weights(mixed_precision, checkpoints_activations=False)
            recomputed = trained_weights(mixed_precision, checkpoints_activations=True)
            assert_close(recomputed, plain, rtol=0, atol=0)


TESTS: tuple[Callable[[torch.device], None], ...] = (
    stacks_train_as_single_trials_do,
    a_stack_never_waits_for_the_device,
    every_algorithm_goes_on_from_a_cpus_checkpoint,
    augmentation_is_the_cpus,
    features_are_the_cpus,
    fine_tuning_resumes_exactly,
    a_transformer_repeats_exactly_with_activation_checkpointing,
)


class _Transformer(nn.Module):
    """A tiny vision transformer, which resizes its position embeddings as DINOv2 does."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Conv2d(3, TRANSFORMER_WIDTH, kernel_size=1)
        self.positions = nn.Parameter(torch.randn(1, TRANSFORMER_WIDTH, 7, 7))
        layers = [
            nn.TransformerEncoderLayer(TRANSFORMER_WIDTH, 1, TRANSFORMER_WIDTH, batch_first=True)
            for _ in range(2)
        ]
        self.layers = nn.Sequential(*layers)

    def forward(self, images: Tensor) -> Tensor:
        positions = nn.functional.interpolate(self.positions, images.shape[2:], mode="bicubic")
        tokens = (self.embedding(images) + positions).flatten(2).mT
        return self.layers(tokens).mean(dim=1)


@contextmanager
def _deterministic_kernels(device: torch.device) -> Iterator[None]:
    choose_kernels(device, deterministic=True)
    try:
        yield
    finally:
        # Some deterministic kernels wait for the CPU, which would break a later CUDA graph.
        choose_kernels(device, deterministic=False)


def _all_algorithms() -> list[Algorithm]:
    """Return every built-in algorithm. An add-on cannot train by itself, so it is added to ERM."""
    built_ins = []
    for module in pkgutil.iter_modules(algorithms.__path__):
        algorithm = built_in(module.name)
        if not (algorithm.has("loss") or algorithm.has("training_step")):
            algorithm = built_in("erm", module.name)
        built_ins.append(algorithm)
    return built_ins


def _float64_on(device: torch.device) -> Tensor:
    """Return a tensor to pass to `.to()`. In float32, rounding errors would grow with each step."""
    return torch.zeros((), dtype=torch.float64, device=device)


def _make_head_trials(algorithm: Algorithm, device: torch.device, **options: bool) -> list[Trial]:
    """Return trials of a tiny two-layer head. The options are those of `Search`."""
    like = _float64_on(device)
    n_features = 6
    hidden_units = 12

    def new_model() -> Classifier:
        return two_layer_network(n_features, hidden_units, N_CLASSES).to(like)

    examples = features(90, shape=(n_features,), like=like)
    search = Search(algorithm, examples, new_model, UNEVEN, **options)
    return [search.trial(number) for number in range(N_TRIALS)]


def _make_convolutional_trial(algorithm: Algorithm, device: torch.device) -> Trial:
    """Return a trial of a tiny convolutional network on images of 3 × 3 pixels."""
    like = _float64_on(device)

    def new_model() -> Classifier:
        body = nn.Sequential(
            nn.Sequential(nn.Conv2d(3, 4, kernel_size=3, padding=1), nn.Tanh()),
            nn.Sequential(nn.Conv2d(4, 4, kernel_size=3, padding=1), nn.Tanh()),
            nn.Flatten(),
        )
        width = 4 * 3 * 3
        return Classifier(body, width, N_CLASSES).to(like)

    examples = features(60, shape=(3, 3, 3), like=like)
    return Search(algorithm, examples, new_model, UNEVEN).trial(1)


def _train(trials: list[Trial], steps: range) -> Tensor:
    """Train the trials together, and return their losses with shape (steps, trials)."""
    training = train(trials, steps, interval=CHECKPOINT_INTERVAL)
    return torch.stack([losses for _, losses in training])


def _assert_agree(algorithm: Algorithm, actual: object, expected: object) -> None:
    """Raise an error that names the algorithm unless the tensors are nearly equal."""
    assert_close(
        actual,
        expected,
        check_device=False,
        rtol=1e-5,
        atol=1e-6,
        msg=lambda difference: f"{algorithm.name}: {difference}",
    )


def _extract_features(device: torch.device, precision: str) -> Tensor:
    """Return the features of twelve photos, which do not fill a whole number of batches."""
    threads = 2
    batch_size = 5
    extractor = Extractor(_make_backbone(), device.type, threads, batch_size, precision=precision)
    return torch.from_numpy(extractor(range(12), _read_photo, lambda count: None))


def _read_photo(row: int) -> bytes:
    return photo(seed=row, size=PHOTO_SIZES[row % len(PHOTO_SIZES)])


def _make_images(device: torch.device) -> Images:
    labels = make_labels(N_PHOTOS)
    return Images(_read_photo, labels, IMAGE_SIZE, device, workers=2, cache_bytes=1e9)


def _make_backbone() -> Backbone:
    """Return an untrained ResNet-18, which has the same weights at each call."""
    torch.manual_seed(0)
    network = resnet18()
    network.fc = nn.Identity()
    return Backbone(network, IMAGENET, IMAGE_SIZE).eval()
