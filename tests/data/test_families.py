"""Each family of transformers models against the library's own output, with random weights."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pyarrow.parquet as pq
import pytest
import timm
import torch
import torchvision
import transformers as hf
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision.transforms._presets import ImageClassification

import dgflow
from dgflow.backbones import configs, weights
from dgflow.backbones.description import OWN_SIZE, Encoding, Origin
from dgflow.backbones.families import FAMILIES
from dgflow.backbones.networks import Backbone, load_backbone
from dgflow.backbones.portable import pack_backbone, unpack_backbone
from dgflow.backbones.preprocessing import IMAGENET, with_statistics
from dgflow.core.errors import DgflowError
from dgflow.core.parquet import to_matrix
from dgflow.core.store import read_json
from dgflow.core.typed_json import encode
from dgflow.inputs.jobs import ExtractFeatures, FetchWeights
from dgflow.migrate.recipes import choose_image_size
from dgflow.networks.jobs import FineTune
from helpers import (
    config_for,
    experiment,
    image_files,
    picture,
    plan_of,
    run_here,
    write_config,
    write_files,
)

pytestmark = [pytest.mark.usefixtures("project"), pytest.mark.xdist_group("families")]
SIDE, FOLDER = 32, Path("model")
LAYERS = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
}
VIT = LAYERS | {"image_size": SIDE, "patch_size": 8}
TEXT = {"text_config": LAYERS | {"vocab_size": 8}, "vision_config": VIT}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
SWIN = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2, "image_size": SIDE}
REGISTERS = VIT | {"num_register_tokens": 4}
# With each config, the number of tokens before the patches.
CONFIGS = {
    "vit": (VIT, 1), "deit": (VIT, 2), "vit_mae": (VIT, 1), "dinov2": (VIT, 1),
    "dinov2_with_registers": (REGISTERS, 5), "dinov3_vit": (REGISTERS, 5), "clip": (TEXT, 1),
    "clip_vision_model": (VIT, 1), "siglip": (TEXT, 0), "beit": (VIT, 1), "swin": (SWIN, 0),
    "convnext": (STAGES | {"num_stages": 2}, 0), "convnextv2": (STAGES | {"num_stages": 2}, 0),
    "resnet": (STAGES | {"embedding_size": 8}, 0),
}  # fmt: skip
PICTURES = [picture(np.random.default_rng(seed), size=(SIDE, SIDE)) for seed in (0, 1)]
UNIT = torch.tensor(np.stack(PICTURES)).permute(0, 3, 1, 2) / 255
MEAN, STD = (torch.tensor(each).view(3, 1, 1) for each in IMAGENET)
UNCHECKED = r"'vit_msn'.*`accept: \[unchecked_family\]`"


def saved(family, **options):
    torch.manual_seed(0)
    config = hf.AutoConfig.for_model(family, **CONFIGS.get(family, (VIT,))[0])
    model = hf.AutoModel.from_config(config).eval()
    for parameter in model.parameters():  # Or a layer norm would do next to nothing.
        torch.nn.init.normal_(parameter, std=0.3)
    model.save_pretrained(FOLDER, **options)
    model.config.mask_ratio = 0.0
    return getattr(model, "vision_model", model)


def loaded(path=FOLDER, model="", library="transformers", **settings):
    encoding = Encoding(
        library, model, local=bool(path), **{"image_size": SIDE, "recipe": 2} | settings
    )
    record = weights.fetch_weights(Origin(library, model, "", "main"), path)
    return load_backbone(encoding, record, path), encoding, record


def own_features(family, output):
    """The library's heads take the class token of these three, and all others' `pooler_output`."""
    takes_token = family in ("vit", "deit", "vit_mae")
    return output.last_hidden_state[:, 0] if takes_token else output.pooler_output.flatten(1)


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_every_family_that_is_called_checked_is_tested():
    assert FAMILIES.keys() <= CONFIGS.keys()


@pytest.mark.parametrize("family", CONFIGS)
def test_a_family_gives_its_own_features_also_from_a_models_file(family, capsys):
    output = saved(family)(pixel_values=(UNIT - MEAN) / STD)
    backbone, encoding, record = loaded()
    before = torch.get_rng_state()
    assert_close(backbone(UNIT), own_features(family, output))
    assert torch.equal(before, torch.get_rng_state()) and "warning" not in capsys.readouterr().err

    states = output.last_hidden_state
    patches = states.flatten(2).mT if states.dim() == 4 else states[:, CONFIGS[family][1] :]
    assert_close(loaded(pooling="mean")[0](UNIT), patches.mean(dim=1))

    spelled_out = with_statistics(encoding, record, FOLDER)
    again = unpack_backbone(spelled_out, *pack_backbone(encoding, record, FOLDER, {}), Path())
    assert_close(again(UNIT), backbone(UNIT))


def planned(**entry):
    write_files(Path("data"), image_files(each=1))
    entry = {"library": "transformers", "path": str(FOLDER), "image_size": SIDE} | entry
    return config_for("data", experiment("linear", backbones=["own"]), backbones={"own": entry})


def planned_encoding(config):
    return plan_of(config).jobs.of(ExtractFeatures)[0].spec.encoding


def recipe(config):
    return planned_encoding(config).recipe


@pytest.mark.parametrize("pooling", ["class_token", "mean"])
@pytest.mark.parametrize("family", CONFIGS)
def test_stored_features_are_made_again_exactly_if_they_were_wrong(family, pooling):
    saved(family)
    old, new = (loaded(pooling=pooling, recipe=number)[0](UNIT) for number in (1, 2))
    assert recipe(planned(pooling=pooling, accept=["no_processor"])) == (
        1 if torch.equal(old, new) else 2
    )


def test_a_stored_model_keeps_the_features_that_it_was_fitted_on():
    output = saved("clip")(pixel_values=(UNIT - MEAN) / STD)
    _, encoding, record = loaded()
    old = replace(with_statistics(encoding, record, FOLDER), recipe=1)
    network = unpack_backbone(old, *pack_backbone(old, record, FOLDER, {}), Path())
    assert_close(network(UNIT), output.last_hidden_state[:, 0])


@pytest.mark.parametrize("family", ["vit", "deit", "vit_mae", "clip", "siglip", "beit"])
def test_a_model_of_another_size_has_its_positions_interpolated(family):
    images = torch.nn.functional.interpolate(UNIT, 224)
    output = saved(family)(pixel_values=(images - MEAN) / STD, interpolate_pos_encoding=True)
    assert_close(loaded(image_size=224)[0](images), own_features(family, output))


def test_a_family_that_has_not_been_checked_stops():
    model = saved("vit_msn")
    with pytest.raises(DgflowError, match=UNCHECKED):
        plan_of(planned())

    encoding = planned_encoding(planned(accept=["unchecked_family"]))
    features = loaded(checks=encoding.checks)[0](UNIT)
    assert_close(features, model((UNIT - MEAN) / STD).last_hidden_state[:, 0])
    # Features that were stored without this setting keep their key.
    assert "checks" not in encode(encoding, sparse=True)


def test_an_unchecked_family_from_the_hub_stops_as_soon_as_it_is_known(hub, monkeypatch):
    saved("vit_msn")
    config = planned(path=None, model="some/model")
    with pytest.raises(DgflowError, match=UNCHECKED):
        run_here(config, "features")
    monkeypatch.setattr(configs, "cached_hub_file", lambda repo, name, revision: FOLDER / name)
    with pytest.raises(DgflowError, match=UNCHECKED):
        plan_of(config)


@pytest.mark.parametrize("family", ["clip", "siglip", "beit"])
def test_imagenets_statistics_are_not_assumed_for_a_family_that_has_others(family):
    saved(family)
    with pytest.raises(DgflowError, match=r"`mean` and `std`.*`accept: \[no_processor\]`"):
        plan_of(planned())
    assert planned_encoding(planned(mean=[0.5] * 3, std=[0.5] * 3)).mean == (0.5, 0.5, 0.5)
    hf.CLIPImageProcessor().save_pretrained(FOLDER)
    assert planned_encoding(planned()).mean is None


@pytest.mark.parametrize(
    ("options", "is_nested", "was_wrong"),
    [
        ({}, False, False),
        ({}, True, True),
        ({"do_normalize": False}, False, True),
        ({"do_rescale": False}, False, True),
        ({"rescale_factor": 1 / 127.5}, False, True),
    ],
)
def test_pixels_are_prepared_as_the_models_processor_does(options, is_nested, was_wrong):
    model = saved("vit")
    processor = hf.ViTImageProcessor(do_resize=False, image_mean=[0.2, 0.4, 0.6], **options)
    if is_nested:
        nested = {"image_processor": json.loads(processor.to_json_string())}
        (FOLDER / "processor_config.json").write_text(json.dumps(nested))
    else:
        processor.save_pretrained(FOLDER)
    output = model(**processor(PICTURES, return_tensors="pt"))
    assert_close(loaded()[0](UNIT), output.last_hidden_state[:, 0])
    assert recipe(planned()) == 1 + was_wrong


@pytest.fixture
def hub(monkeypatch):
    """Serves the folder as every repository, through a cache that holds what was asked for."""

    def hub_file(repo, name, revision, optional=False):
        (snapshot := Path("cache", "0" * 40)).mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(FOLDER / name, snapshot)) if (FOLDER / name).exists() else None

    for module in ("backbones.weights", "backbones.configs", "migrate.recipes"):
        monkeypatch.setattr(f"dgflow.{module}.hub_file", hub_file)


@pytest.mark.parametrize("form", ["shards", "bin", "bin shards"])
def test_sharded_and_bin_weights_load_from_the_hub_and_from_disk(hub, form):
    model = saved("vit", max_shard_size="4KB" if "shards" in form else "1GB")
    if "bin" in form:
        for file in sorted(FOLDER.glob("model*")):
            renamed = file.with_name("pytorch_" + file.name.replace(".safetensors", ".bin"))
            if file.suffix == ".json":
                text = file.read_text().replace('"model-', '"pytorch_model-')
                renamed.write_text(text.replace(".safetensors", ".bin"))
            else:
                torch.save(load_file(file), renamed)
            file.unlink()
    expected = model((UNIT - MEAN) / STD).last_hidden_state[:, 0]
    one_file = [(FOLDER / "pytorch_model.bin", "")] * (form == "bin")
    for path, name in [(None, "some/vit"), (FOLDER, ""), *one_file]:
        assert_close(loaded(path, name)[0](UNIT), expected)


def age_receipt(field):
    """Make the record of the fetched weights look as it did before it had this field."""
    file = Path("results/weights/own.json")
    receipt = read_json(file)
    del receipt[field]
    file.write_text(json.dumps(receipt))


@pytest.mark.parametrize(("family", "kept"), [("vit", True), ("convnext", False)])
def test_a_hub_models_stored_features_are_kept_if_they_were_right(hub, family, kept):
    saved(family)
    hf.ViTImageProcessor().save_pretrained(FOLDER)
    config = planned(path=None, model="some/model")
    assert recipe(config) == 2 and not Path("cache").exists()
    run_here(config, "downloads")
    assert recipe(config) == 2
    age_receipt("knows_families")
    assert recipe(config) == (1 if kept else 2)


def test_a_timm_checkpoint_whose_original_needed_its_own_loader(hub):
    name = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    model, images = timm.create_model(name).eval(), torch.rand(1, 3, 224, 224)
    FOLDER.mkdir()
    save_file(model.state_dict(), FOLDER / "model.safetensors")
    expected = model.forward_head(model.forward_features(images * 2 - 1), pre_logits=True)
    assert_close(loaded(None, name, "timm", image_size=224)[0](images), expected)


def features_and_images(config):
    """Return the features that the pipeline extracts for one domain, and that domain's images."""
    output = "results/features/toy/own/a.parquet"
    run_here(config, output)
    table = pq.read_table(output)
    images = [Image.open(Path("data", file)).convert("RGB") for file in table["id"].to_pylist()]
    return torch.tensor(to_matrix(table["features"])), images


@pytest.mark.parametrize("source", [{}, {"path": None, "model": "some/model"}])
@pytest.mark.parametrize(
    ("family", "processor"),
    [
        ("vit", hf.ViTImageProcessor(size={"height": SIDE, "width": SIDE})),
        ("clip", hf.CLIPImageProcessor(size=SIDE, crop_size=SIDE, resample=2)),
        # The config of this one says 224.
        ("convnext", hf.ConvNextImageProcessor(size={"shortest_edge": 384}, resample=2)),
    ],
)
def test_a_transformers_model_runs_at_its_own_size(hub, source, family, processor):
    model = saved(family)
    processor.save_pretrained(FOLDER)
    ours, images = features_and_images(planned(image_size=None, **source))
    theirs = own_features(family, model(**processor(images, return_tensors="pt")))
    # The processor's bilinear filter rounds some pixels the other way.
    torch.testing.assert_close(ours, theirs, atol=0.01, rtol=0.01)


@pytest.mark.parametrize(
    ("config", "processor", "size"),
    [
        ({"model_type": "dinov2", "image_size": 518}, {"size": 256, "crop_size": 224}, 224),
        ({"model_type": "dinov2", "image_size": 518}, {"size": 518, "crop_size": 518}, 518),
        ({"model_type": "dinov2", "image_size": 518}, None, 224),
        ({"model_type": "deit", "image_size": 384}, {"size": 438}, 384),
        ({"model_type": "vit", "image_size": [384, 384]}, None, 384),
        ({"model_type": "siglip", "vision_config": {"image_size": 384}}, None, 384),
        ({"model_type": "resnet"}, {"size": 320, "crop_size": 224, "do_center_crop": False}, 320),
        ({"model_type": "resnet"}, {"size": 320, "do_resize": False}, 224),
        ({"model_type": "convnext", "image_size": 384}, None, 384),
        ({"pretrained_cfg": {"input_size": [3, 320, 320]}}, None, 320),
    ],
)
def test_the_size_is_read_from_each_style_of_config(config, processor, size):
    Path("config.json").write_text(json.dumps(config))
    if processor:
        Path("preprocessor_config.json").write_text(json.dumps(processor))
    assert configs.trained_size(Path()) == size


def test_a_size_that_is_not_square_must_be_settled_by_the_user():
    saved("resnet")
    hf.ViTImageProcessor(size={"height": 256, "width": 128}).save_pretrained(FOLDER)
    with pytest.raises(DgflowError, match="`image_size: 224`"):
        plan_of(planned(image_size=None))
    assert planned_encoding(planned(image_size=256)).image_size == 256


def test_a_timm_model_is_extracted_tuned_and_exported_at_its_own_size(monkeypatch):
    model = timm.create_model("test_resnet.r160_in1k", num_classes=0, zero_init_last=False).eval()
    torch.save(model.state_dict(), "own.pt")
    config = planned(library="timm", model="test_resnet.r160_in1k", path="own.pt", image_size=None)
    ours, images = features_and_images(config)
    settings = timm.data.resolve_model_data_config(model)
    # dgflow resizes the whole image bilinearly, and crops nothing.
    transform = timm.data.create_transform(
        **settings | {"crop_pct": 1, "interpolation": "bilinear"}
    )
    assert_close(ours, model(torch.stack([transform(image) for image in images])))

    shapes = set()
    forward = Backbone.forward

    def watched_forward(backbone, batch):
        shapes.add((torch.is_grad_enabled(), *batch.shape[2:]))
        return forward(backbone, batch)

    monkeypatch.setattr(Backbone, "forward", watched_forward)
    write_files(Path("data"), image_files(each=5))
    settings = {"methods": ["ERM"], "finetune": True, "held_out": ["a"], "steps": 1, "trials": 1}
    config["experiments"] = [experiment("compare", backbones=["own"], **settings)]
    run_here(config, plan_of(config).jobs.of(FineTune)[0].output)

    config["experiments"] = [experiment("compare", backbones=["own"], methods=["linear"])]
    run_here(config, model_file := "results/models/compare/toy/own/linear.npz")
    assert len(dgflow.load(model_file).predict(images)) == len(images)
    assert shapes == {(True, 160, 160), (False, 160, 160)}


def test_a_torchvision_model_runs_at_its_own_size():
    model = torchvision.models.swin_v2_t().eval()
    torch.save(model.state_dict(), "own.pt")
    config = planned(library="torchvision", model="swin_v2_t", path="own.pt", image_size=None)
    ours, images = features_and_images(config)
    side = torchvision.models.Swin_V2_T_Weights.IMAGENET1K_V1.transforms().crop_size[0]
    transform = ImageClassification(crop_size=side, resize_size=side)
    model.head = torch.nn.Identity()
    assert_close(ours, model(torch.stack([transform(image) for image in images])))


def test_exactly_torchvisions_weights_for_224_pixels_keep_their_keys():
    (job,) = plan_of(planned(library="torchvision", model="vgg11", path=None)).jobs.of(FetchWeights)
    for name in torchvision.models.list_models(module=torchvision.models):
        for label, entry in torchvision.models.get_model_weights(name).__members__.items():
            size = choose_image_size(
                Encoding("torchvision", name, label, image_size=OWN_SIZE), None, job
            )
            assert size == (224 if entry.transforms().crop_size == [224] else OWN_SIZE), entry


def test_the_catalogue_keeps_its_size_and_planning_imports_no_library_of_models():
    names = ["dino_vitb8", "dino_vits8", "dinov2_small", "resnet18", "resnet50"]
    names += ["resnet18_a1", "resnet50_a1"]
    config = planned(library="timm", model="convnext_tiny", path=None, image_size=None)
    config["experiments"] = [experiment("linear", backbones=[*names, "own"])]
    write_config(Path(), config)
    script = """
import json, sys
from dgflow.pipeline.config import load_config
from dgflow.pipeline.plan import ExtractFeatures, build_plan
jobs = build_plan(load_config()).jobs.of(ExtractFeatures)
assert not {"torch", "timm", "transformers"} & sys.modules.keys()
print(json.dumps({job.names.backbone: job.spec.encoding.image_size for job in jobs}))
"""
    sizes = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert sizes == dict.fromkeys(names, 224) | {"own": OWN_SIZE}


@pytest.mark.parametrize(
    ("library", "model", "size"),
    [
        ("timm", "convnext_tiny.fb_in22k", 224),
        ("timm", "convnext_tiny.fb_in22k_ft_in1k_384", 384),
        ("transformers", "some/model", 224),
        ("transformers", "some/model", 384),
    ],
)
def test_stored_features_are_made_again_only_if_their_size_was_wrong(hub, library, model, size):
    saved("resnet")
    hf.ConvNextImageProcessor(size={"shortest_edge": size}).save_pretrained(FOLDER)
    entry = {"library": library, "model": model, "path": None}

    def key(image_size):
        config = planned(image_size=image_size, **entry)
        return plan_of(config).jobs.of(ExtractFeatures)[0].planned_key

    key_before_download = key(None)
    assert not Path("cache").exists()
    run_here(planned(**entry), "downloads")
    assert key(None) == key_before_download

    age_receipt("knows_sizes")
    assert key(None) == (key(224) if size == 224 else key_before_download)


def test_stored_features_are_not_discarded_on_a_guess(hub, monkeypatch):
    saved("resnet")
    config = planned(path=None, model="some/model", image_size=None)
    run_here(config, "downloads")
    age_receipt("knows_sizes")
    monkeypatch.setattr(configs, "hub_file", Mock(side_effect=DgflowError("cannot download")))
    with pytest.raises(DgflowError, match="To keep them, give the backbone `image_size: 224`"):
        plan_of(config)
    assert (
        planned_encoding(planned(path=None, model="some/model", image_size=224)).image_size == 224
    )
