"""Activation checkpointing and deterministic kernels, on narrow versions of real architectures."""

from copy import deepcopy

import pytest
import timm
import torch
import torchvision
import transformers
from torch import nn
from torch.nn.functional import interpolate

from dgflow.gpu_check.samples import N_CLASSES, Search, built_in, features
from dgflow.jobs.device import choose_kernels
from dgflow.training.determinism import make_gradient_deterministic, restoring_deterministic_mode
from dgflow.training.loop import train
from dgflow.training.network import Classifier
from dgflow.training.recomputation import checkpoint_activations
from dgflow.training.tape import EagerMode
from fake_gpu import CUDA, fake_gpu

IMAGE_SHAPE = (3, 32, 32)
WIDTH = 16
WARN, STRICT = 1, 2


class Transformer(nn.Module):
    """A model of transformers that was made for larger images, and so resizes its positions."""

    def __init__(self, family):
        super().__init__()
        sizes = {"hidden_size": WIDTH, "intermediate_size": 4 * WIDTH, "num_attention_heads": 2}
        config = transformers.AutoConfig.for_model(
            family, num_hidden_layers=4, image_size=56, patch_size=8, **sizes
        )
        self.model = transformers.AutoModel.from_config(config)
        self.options = {"interpolate_pos_encoding": True} if family == "vit" else {}

    def forward(self, x):
        return self.model(x, **self.options).last_hidden_state[:, 0]


BODIES = {
    "timm": lambda: timm.create_model("test_resnet", num_classes=WIDTH, drop_rate=0.5),
    "torchvision": lambda: torchvision.models.DenseNet(4, (2, 2), 8, num_classes=WIDTH),
    "transformers": lambda: Transformer("dinov2"),
}


def trained(body, algorithm, checkpoints):
    def new_model():
        model = Classifier(deepcopy(body), WIDTH, N_CLASSES)
        if checkpoints:
            checkpoint_activations(model.body, torch.zeros(1, *IMAGE_SHAPE))
        return model

    examples = features(30, IMAGE_SHAPE, torch.zeros(()))
    overrides = {"batch_size": 2, "dropout": 0.5, "lr": 0.01, "anneal_steps": 0}
    trial = Search(algorithm, examples, new_model, overrides).trial(0)
    list(train([trial], range(2)))
    return trial.model.state_dict()


# MIRO reads the stages, MLDG differentiates at other weights, and ANDMask once for each domain.
@pytest.mark.parametrize("algorithm", ["miro", "mldg", "and_mask"])
@pytest.mark.parametrize("library", BODIES)
def test_activation_checkpointing_changes_no_bit_of_weights_or_statistics(library, algorithm):
    body = BODIES[library]()
    expected = trained(body, built_in(algorithm), checkpoints=False)
    actual = trained(body, built_in(algorithm), checkpoints=True)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_activation_checkpointing_keeps_second_derivatives():
    body = BODIES["timm"]().eval()
    x = torch.rand(2, *IMAGE_SHAPE)

    def gradient_of_gradient_norm():
        weights = list(body.parameters())
        gradient = torch.autograd.grad(body(x).square().sum(), weights, create_graph=True)
        return torch.autograd.grad(sum(part.square().sum() for part in gradient), weights)

    expected = gradient_of_gradient_norm()
    checkpoint_activations(body, x[:1])
    torch.testing.assert_close(gradient_of_gradient_norm(), expected, rtol=0, atol=0)


def test_a_block_that_overwrites_its_input_is_left_alone():
    blocks = [
        nn.Sequential(nn.LeakyReLU(inplace=True), nn.Linear(4, 4), nn.Linear(4, 4)) for _ in "ab"
    ]
    body = nn.Sequential(nn.Linear(4, 4), *blocks)
    x = torch.randn(9, 4)
    expected = torch.autograd.grad(body(x).sum(), list(body.parameters()))
    checkpoint_activations(body, x[:1])
    torch.testing.assert_close(
        torch.autograd.grad(body(x).sum(), list(body.parameters())), expected
    )


@pytest.mark.parametrize(("library", "most"), [("torchvision", 0.6), ("transformers", 0.25)])
def test_activation_checkpointing_keeps_far_less_for_the_backward_pass(library, most):
    def bytes_kept(body):
        with fake_gpu() as gpu:
            body.to(CUDA)
            x = torch.zeros(16, *IMAGE_SHAPE, device=CUDA)
            before = gpu.allocated
            output = body(x)
            assert output.requires_grad
            return gpu.allocated - before

    plain = BODIES[library]().eval()
    recomputing = deepcopy(plain)
    checkpoint_activations(recomputing, torch.zeros(1, *IMAGE_SHAPE))
    assert bytes_kept(recomputing) < most * bytes_kept(plain)


@pytest.fixture
def deterministic():
    choose_kernels(CUDA, deterministic=True)
    yield
    choose_kernels(CUDA, deterministic=False)


class Modes(EagerMode):
    """Notes torch's deterministic mode at each operator, which is when CUDA's kernels read it."""

    def __init__(self):
        super().__init__()
        self.of_attention = []
        self.of_others = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        mode = torch.get_deterministic_debug_mode()
        if "attention" in str(op) and "backward" in str(op):
            self.of_attention.append(mode)
        elif op.overloadpacket.__name__ in ("mm", "convolution_backward"):
            self.of_others.add(mode)
        return op(*args, **kwargs or {})


@pytest.mark.parametrize("family", ["vit", "dinov2", "dinov2_with_registers"])
def test_only_attentions_gradient_runs_in_strict_mode(deterministic, family):
    model = Classifier(Transformer(family), WIDTH, N_CLASSES)
    with Modes() as modes:
        model(torch.rand(2, *IMAGE_SHAPE)).square().sum().backward()
    assert modes.of_attention == [STRICT] * 4 and modes.of_others == {WARN}
    assert torch.get_deterministic_debug_mode() == WARN
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_an_operation_with_no_deterministic_kernel_only_warns(deterministic):
    # Torch has no deterministic `put_` on a CPU either.
    model = Classifier(Transformer("dinov2"), WIDTH, N_CLASSES)
    output = model(torch.rand(2, *IMAGE_SHAPE))
    output.register_hook(lambda gradient: gradient.clone().put_(torch.tensor([0]), torch.ones(1)))
    with pytest.warns(UserWarning, match="put_ does not have a deterministic"):
        output.sum().backward()


def test_a_backward_pass_that_fails_leaves_the_mode_as_it_was(deterministic):
    with pytest.raises(torch.OutOfMemoryError), restoring_deterministic_mode():
        torch.set_deterministic_debug_mode("error")
        raise torch.OutOfMemoryError
    assert torch.get_deterministic_debug_mode() == WARN


class SpoilingInterpolation(EagerMode):
    """Stands for CUDA's gradient of an interpolation, whose result must not be used."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        return result + 1 if "bicubic" in str(op) and "backward" in str(op) else result


@pytest.mark.parametrize(
    "options",
    [
        {"size": (16, 12)},
        {"size": (16, 50), "antialias": True},
        {"size": (5, 40), "align_corners": True},
        {"scale_factor": (16.1 / 37, 0.7)},
    ],
)
def test_the_gradient_of_bicubic_interpolation_is_torchs_without_its_kernel(deterministic, options):
    positions = torch.randn(1, 3, 37, 30, dtype=torch.float64, requires_grad=True)
    resized = interpolate(positions, mode="bicubic", **options)
    weights = torch.randn_like(resized)
    expected = torch.autograd.grad(resized, positions, weights, retain_graph=True)
    make_gradient_deterministic(resized)
    with SpoilingInterpolation():
        torch.testing.assert_close(torch.autograd.grad(resized, positions, weights), expected)
