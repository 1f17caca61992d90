"""Backbones against their libraries' own forward pass. Two tests download real weights."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from torchvision.transforms import v2

from dgflow.backbones.extractor import Extractor
from dgflow.backbones.networks import Backbone
from dgflow.core.errors import DgflowError
from dgflow.core.parquet import read_metadata, to_matrix
from fake_gpu import fake_gpu
from helpers import (
    config_for,
    encoded,
    experiment,
    image_files,
    needs_cuda,
    picture,
    run_here,
    write_files,
)

FEATURES = "results/features/toy/{}/a.parquet"
PLAIN = v2.Compose(
    [v2.Resize((224, 224)), v2.ToImage(), v2.ToDtype(torch.float32, scale=True),
     v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
)  # fmt: skip


@pytest.fixture(autouse=True)
def data(project):
    write_files(project / "data", image_files(each=2))


def extracted(name, entry=None, threads=1, **settings):
    backbones = {name: entry} if entry else {}
    config = config_for(
        "data", experiment("linear", backbones=[name]), backbones=backbones, **settings
    )
    run_here(config, FEATURES.format(name), threads=threads)
    table = pq.read_table(FEATURES.format(name))
    images = [Image.open(Path("data", file)).convert("RGB") for file in table["id"].to_pylist()]
    return to_matrix(table["features"]), torch.stack([PLAIN(image) for image in images])


def assert_close(ours, theirs, tolerance=2e-4):
    np.testing.assert_allclose(
        ours, theirs.detach(), atol=tolerance * float(theirs.detach().abs().max())
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_real_timm_weights(device):
    ours, images = extracted("resnet18_a1", device=device)
    theirs = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()(images)
    assert_close(ours, theirs, 2e-4 if device == "cpu" else 1e-2)
    header = read_metadata(Path(FEATURES.format("resnet18_a1")))
    assert len(header["weights"]["sha256"]) == 64 and header["device"] == device


def test_real_transformers_weights():
    ours, images = extracted("dinov2_small")
    assert_close(
        ours,
        transformers.AutoModel.from_pretrained("facebook/dinov2-small")(images).last_hidden_state[
            :, 0
        ],
    )


def test_real_images_give_the_reference_features(real_data):
    config = config_for(real_data / "pacs_sample", experiment("linear", backbones=["resnet18_a1"]))
    run_here(config, output := "results/features/toy/resnet18_a1/sketch.parquet")
    table, reference = pq.read_table(output), np.load(real_data / "pacs_resnet18_a1.npz")
    rows = [reference["id"].tolist().index(name) for name in table["id"].to_pylist()]
    np.testing.assert_allclose(
        to_matrix(table["features"]), reference["X"][rows], rtol=2e-3, atol=1e-3
    )


@pytest.mark.parametrize("pooling", ["class_token", "mean"])
def test_dinos_architecture_from_a_folder_without_a_pooler(pooling):
    shape = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 16,
    }
    model = transformers.ViTModel(
        transformers.ViTConfig(patch_size=8, **shape), add_pooling_layer=False
    )
    model.eval().save_pretrained("dino")
    ours, images = extracted("dino_vits8", {"path": "dino", "pooling": pooling})
    states = model(images).last_hidden_state
    assert_close(ours, states[:, 0] if pooling == "class_token" else states[:, 1:].mean(1))


def test_a_transformers_model_from_a_state_dict():
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    torch.nn.init.normal_(model.layernorm.weight)
    torch.save(model.state_dict(), "own.pt")
    ours, images = extracted("dinov2_small", {"path": "own.pt"})
    assert_close(ours, model(images).last_hidden_state[:, 0])


@pytest.mark.parametrize("library", ["torchvision", "timm"])
def test_a_local_weights_file_with_another_head(library):
    model = torchvision.models.resnet18(num_classes=3).eval()
    torch.save({"state_dict": {f"module.{k}": v for k, v in model.state_dict().items()}}, "own.pt")
    ours, images = extracted("own", {"library": library, "model": "resnet18", "path": "own.pt"})
    model.fc = torch.nn.Identity()
    assert_close(ours, model(images))


def test_torchvisions_named_weights_are_taken_from_its_cache(project, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(project / "torch"))
    model = torchvision.models.resnet18().eval()
    (project / "torch/hub/checkpoints").mkdir(parents=True)
    torch.save(model.state_dict(), project / "torch/hub/checkpoints/resnet18-f37072fd.pth")
    ours, images = extracted("resnet18")
    model.fc = torch.nn.Identity()
    assert_close(ours, model(images))


@pytest.mark.parametrize(
    ("saved", "model", "message"),
    [
        ("resnet18", "resnet34", "lacks .* of the model's weights"),
        ("resnet34", "resnet18", "another architecture"),
        ("resnet18", "resnet50", "another architecture"),
        ("resnet18", "resnet81", "Did you mean 'resnet18'"),
        (None, "resnet18", "not a state dict"),
    ],
)
def test_wrong_weights_are_refused(saved, model, message):
    torch.save(torchvision.models.get_model(saved).state_dict() if saved else [1], "own.pt")
    with pytest.raises(DgflowError, match=message):
        extracted("own", {"library": "torchvision", "model": model, "path": "own.pt"})


def test_features_do_not_depend_on_the_threads():
    first, second = (extracted("resnet18_a1", {"batch_size": 2}, threads)[0] for threads in (1, 2))
    assert np.array_equal(first, second)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_cuda_without_one_fails_clearly():
    with pytest.raises(DgflowError, match=r"`device: cuda`, but no GPU"):
        extracted("resnet18_a1", device="cuda")


def test_running_out_of_memory_lowers_the_batch_size():
    class Cramped(torch.nn.Module):
        def forward(self, images):
            if len(images) > 2:
                raise torch.OutOfMemoryError
            return images.mean(dim=(2, 3))

    contents = [encoded(Image.new("RGB", (4, 4), (level,) * 3)) for level in range(11)]
    extractor = Extractor(Backbone(Cramped(), ([0] * 3, [1] * 3), 4), "cpu", 1, batch_size=8)
    features = extractor(contents, lambda content: content, lambda count: None)
    np.testing.assert_allclose(255 * features[:, 0], range(11), atol=1e-4)


# The GPU is too full either for the backbone or for an image.
@pytest.mark.parametrize("free_bytes", [0, 100])
def test_extraction_waits_for_a_gpu_that_others_have_filled(monkeypatch, capsys, free_bytes):
    contents = [encoded(Image.new("RGB", (4, 4), (level,) * 3)) for level in range(3)]
    backbone = Backbone(torch.nn.AdaptiveAvgPool2d(1), ([0] * 3, [1] * 3), 4)
    with fake_gpu() as gpu:
        gpu.held_by_others = gpu.total - free_bytes
        clock = SimpleNamespace(sleep=lambda _: setattr(gpu, "held_by_others", 0))
        monkeypatch.setattr("dgflow.core.gpus.time", clock)
        extractor = Extractor(backbone, "cuda", 1, batch_size=2)
        features = extractor(contents, lambda content: content, lambda count: None)
    np.testing.assert_allclose(255 * features[:, 0], range(3), atol=1e-4)
    assert "other programs hold about 80 GB of it. Waiting" in capsys.readouterr().err


@pytest.mark.parametrize(("extra", "width"), [(None, 8 * 8 * 3), ((1, 1), 32 * 32 * 3)])
def test_raw_keeps_small_images_and_resizes_mixed_ones(project, extra, width):
    if extra:
        write_files(
            project, {"data/c/cat/odd.png": encoded(picture(np.random.default_rng(0), size=extra))}
        )
    ours, _ = extracted("raw")
    assert ours.shape == (4, width)
    if not extra:
        np.testing.assert_allclose(
            255 * ours[0], np.ravel(Image.open("data/a/cat/0.png")), atol=1e-4
        )
