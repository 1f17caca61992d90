"""Changing a backbone's stages, and MixStyle against a calculation in NumPy."""

from copy import deepcopy
from functools import cache

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from scipy.special import logsumexp
from torch import nn
from torch.testing import assert_close

from dgflow.backbones.description import Encoding
from dgflow.backbones.pooling import Pooled
from dgflow.core.errors import DgflowError
from dgflow.gpu_check.samples import N_CLASSES, Search, built_in, features
from dgflow.training.algorithms import mixstyle
from dgflow.training.loop import train
from dgflow.training.network import Classifier
from dgflow.training.recomputation import checkpoint_activations
from dgflow.training.state import copy_to_cpu
from dgflow.training.tuning import merged_weights, restrict_training
from fake_gpu import CPU, CUDA, fake_gpu

SIDE = 32
IMAGES = torch.rand(2, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
TOKENS = {"hidden_size": 12, "num_attention_heads": 2, "intermediate_size": 12, "patch_size": 16}
FOUR_STAGES = {"hidden_sizes": [6] * 4, "depths": [1] * 4}


def from_transformers(family, **sizes):
    config = transformers.AutoConfig.for_model(family, image_size=SIDE, **sizes)
    encoding = Encoding("transformers", image_size=SIDE, recipe=2)
    return Pooled(transformers.AutoModel.from_config(config), encoding)


BODIES = {
    # The stem and the shortcuts of this ResNet end inside blocks that are recomputed.
    "timm resnet": lambda: timm.create_model("test_resnet", num_classes=0),
    "timm convnext": lambda: timm.create_model("test_convnext", num_classes=0),
    "timm vit": lambda: timm.create_model("test_vit", img_size=SIDE, num_classes=0),
    "densenet": lambda: torchvision.models.DenseNet(4, (2, 2), 6, num_classes=5),
    "torchvision vit": lambda: torchvision.models.VisionTransformer(SIDE, 16, 4, 2, 12, 12),
    "resnet": lambda: from_transformers("resnet", embedding_size=6, **FOUR_STAGES),
    "dinov2": lambda: from_transformers("dinov2", num_hidden_layers=4, **TOKENS),
    "clip": lambda: from_transformers("clip_vision_model", num_hidden_layers=4, **TOKENS),
    "swin": lambda: from_transformers(
        "swin", embed_dim=6, depths=[1, 1], num_heads=[1, 1], window_size=2
    ),
}


@cache
def body_of(name):
    torch.manual_seed(0)
    body = BODIES[name]().eval()
    for parameter in body.parameters():
        nn.init.normal_(parameter, std=0.2)
    return body


def trial_of(body, tune="all", checkpoints=False, mixed=False, device=CPU, **overrides):
    def new_model():
        model = Classifier(deepcopy(body), width, N_CLASSES, mixed)
        if tune != "all":
            restrict_training(model, tune)
        if checkpoints:
            checkpoint_activations(model.body, IMAGES[:1])
        return model.to(device)

    width = body(IMAGES[:1]).shape[1]
    examples = features(12, IMAGES.shape[1:], torch.zeros((), device=device))
    overrides = {"batch_size": 2, "lr": 0.01, "probability": 1, **overrides}
    return Search(built_in("mixstyle"), examples, new_model, overrides).trial(0)


@pytest.mark.parametrize("name", BODIES)
def test_each_stage_that_can_be_read_can_be_changed(name):
    network = trial_of(body_of(name)).network
    *plain, plain_features = network.stages(IMAGES)
    for index, output in enumerate(plain):
        # Positive factors pass through the ReLU that DenseNet applies to a stage in place.
        factors = torch.rand(output.shape)
        *changed, changed_features = network.with_stages({index: factors.mul}).stages(IMAGES)
        assert_close(changed[: index + 1], [*plain[:index], output * factors])
        assert not torch.allclose(changed_features, plain_features)
    assert torch.equal(network.features(IMAGES), plain_features)


@pytest.mark.parametrize("name", BODIES)
def test_activation_checkpointing_changes_no_gradient_and_repeats_no_random_change(name):
    def gradient(checkpoints):
        network = trial_of(body_of(name), checkpoints=checkpoints).network
        n_stages = len(network.stages(IMAGES)) - 1
        calls = []

        def scale_at_random(output):
            calls.append(output.shape)
            return output * torch.rand(output.shape)

        changed = network.with_stages(dict.fromkeys(range(n_stages), scale_at_random))
        result = network.gradient(changed(IMAGES).square().sum())
        assert len(calls) == n_stages
        return result

    assert_close(gradient(checkpoints=True), gradient(checkpoints=False), rtol=0, atol=0)


def test_a_change_computes_in_float32_while_the_backbone_uses_bfloat16():
    network = trial_of(body_of("resnet"), mixed=True).network
    dtypes = []

    def multiply_by_identity(output):
        product = output @ torch.eye(output.shape[-1])
        dtypes.extend([output.dtype, product.dtype])
        return product

    assert torch.equal(network.with_stages({2: multiply_by_identity})(IMAGES), network(IMAGES))
    assert dtypes == [torch.float32] * 2


def test_other_weights_keep_the_change_and_the_pretrained_network_drops_it():
    network = trial_of(body_of("dinov2")).network
    changed = network.with_stages({1: torch.Tensor.neg_})
    assert torch.equal(changed.copy()(IMAGES), changed(IMAGES))
    assert torch.equal(changed.pretrained(IMAGES), network(IMAGES))
    before = network(IMAGES)
    changed.descend(changed(IMAGES).sum())
    assert not torch.equal(network(IMAGES), before)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({5: torch.neg}, "stage 5, but this backbone's stages are numbered from 0 to 4"),
        ({1: lambda output: output[:1]}, r"stage 1 must return a tensor .* \(2, 5, 12\)"),
        ({1: lambda output: None}, "stage 1 must return a tensor"),
    ],
)
def test_a_wrong_change_is_explained_and_leaves_the_network_as_it_was(changes, message):
    network = trial_of(body_of("dinov2")).network
    expected = network(IMAGES)
    with pytest.raises(DgflowError, match=message):
        network.with_stages(changes)(IMAGES)
    assert torch.equal(network(IMAGES), expected)


def mix_in_numpy(z, share, partner):
    """Return MixStyle's output for (images, channels, height, width), and its slope by `z`."""
    output = np.empty_like(z)
    slope = np.empty_like(z)
    for image, channel in np.ndindex(z.shape[:2]):
        own = z[image, channel]
        other = z[partner[image], channel]
        weights = [share[image], 1 - share[image]]
        deviations = [np.sqrt(pixels.var(ddof=1) + 1e-6) for pixels in (own, other)]
        scale = np.dot(weights, deviations) / deviations[0]
        shift = np.dot(weights, [own.mean(), other.mean()])
        output[image, channel] = (own - own.mean()) * scale + shift
        slope[image, channel] = scale
    return output, slope


def test_mixing_is_the_formula_and_no_gradient_flows_through_the_styles():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(4, 3, 5, 5)) * rng.uniform(1e-3, 3, size=(4, 3, 1, 1))
    share = rng.random(4)
    partner = np.array([2, 0, 3, 1])
    expected, slope = mix_in_numpy(z, share, partner)

    tensor = torch.tensor(z, requires_grad=True)
    actual = mixstyle.mix_styles(tensor.movedim(1, -1), torch.tensor(share), torch.tensor(partner))
    actual.sum().backward()
    np.testing.assert_allclose(actual.detach().movedim(-1, 1), expected)
    np.testing.assert_allclose(tensor.grad, slope)


def test_mixstyles_loss_mixes_the_drawn_layers_of_a_resnet_and_evaluation_mixes_none():
    body = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [2, 1, 1, 1], 5)
    body.layer2, body.layer3, body.layer4 = (deepcopy(body.layer1) for _ in range(3))
    body.fc = nn.Identity()
    trial = trial_of(body.eval(), probability=0.5, alpha=1)
    body, head = trial.model.body, trial.model.head

    @torch.no_grad()
    def logits_by_hand(x, draws=None):
        z = body.maxpool(body.relu(body.bn1(body.conv1(x))))
        for index, layer in enumerate([body.layer1, body.layer2, body.layer3]):
            z = layer(z)
            if draws and draws["is_mixed"][index]:
                share, partner = draws["share"][index].numpy(), draws["partner"][index].numpy()
                z = torch.from_numpy(mix_in_numpy(z.numpy(), share, partner)[0])
        return head(body.layer4(z).mean(dim=(2, 3))).numpy()

    was_mixed = []
    training = train([trial], range(4))
    for batch, _ in trial.batches(range(4)):
        logits = logits_by_hand(batch.x, batch.draws)
        expected = np.mean(logsumexp(logits, axis=1) - logits[range(6), batch.y])
        _, loss = next(training)
        assert loss.item() == pytest.approx(expected, rel=1e-4)
        was_mixed.append(batch.draws["is_mixed"].numpy())
        assert trial.logged_terms() == {"mixed_stages": was_mixed[-1].sum()}
    assert np.any(was_mixed, axis=0).all() and not np.all(was_mixed)
    expected = logits_by_hand(trial.examples.x)
    np.testing.assert_allclose(trial.logits(np.arange(12)), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("cross_domain", [0, 1])
def test_mixstyles_draws_have_the_authors_distributions(cross_domain):
    hp = {"batch_size": 4, "stages": 1000, "probability": 0.3, "alpha": 0.1}
    draws = mixstyle.draw(np.random.default_rng(0), 3, hp | {"cross_domain": cross_domain})
    assert draws["is_mixed"].mean() == pytest.approx(0.3, abs=0.05)
    assert draws["share"].var() == pytest.approx(1 / (4 * (2 * 0.1 + 1)), abs=0.005)
    assert (np.sort(draws["partner"]) == np.arange(12)).all()
    is_from_another_domain = draws["partner"] // 4 != np.arange(12) // 4
    assert is_from_another_domain.mean() == (1 if cross_domain else pytest.approx(2 / 3, abs=0.02))


@pytest.mark.parametrize(("tune", "mixed"), [("all", True), ("attention", False), ("lora", False)])
def test_mixstyle_resumes_on_a_gpu_with_activation_checkpointing(tune, mixed):
    body = body_of("timm vit")
    unbroken = trial_of(body, tune, mixed=mixed)
    list(train([unbroken], range(1)))
    snapshot = copy_to_cpu(unbroken.snapshot())
    list(train([unbroken], range(1, 2)))
    with fake_gpu():
        resumed = trial_of(body, tune, checkpoints=True, mixed=mixed, device=CUDA)
        resumed.restore(snapshot)
        list(train([resumed], range(1, 2)))
        weights = merged_weights(resumed.model)
    assert_close(weights, merged_weights(unbroken.model))
