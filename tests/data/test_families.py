"""Each family of transformers models against the library's own output, with random weights."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

from dgflow.backbones import weights
from dgflow.backbones.description import Encoding, Origin
from dgflow.backbones.families import FAMILIES
from dgflow.backbones.networks import load_backbone
from dgflow.backbones.portable import pack_backbone, unpack_backbone
from dgflow.backbones.preprocessing import IMAGENET, with_statistics
from dgflow.core.errors import DgflowError
from dgflow.inputs.jobs import ExtractFeatures
from helpers import config_for, experiment, image_files, picture, plan_of, run_here, write_files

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


def recipe(config):
    return plan_of(config).jobs.of(ExtractFeatures)[0].spec.encoding.recipe


@pytest.mark.parametrize("pooling", ["class_token", "mean"])
@pytest.mark.parametrize("family", CONFIGS)
def test_stored_features_are_made_again_exactly_if_they_were_wrong(family, pooling):
    saved(family)
    old, new = (loaded(pooling=pooling, recipe=number)[0](UNIT) for number in (1, 2))
    assert recipe(planned(pooling=pooling)) == (1 if torch.equal(old, new) else 2)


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
    saved("vit_msn")
    with pytest.raises(DgflowError, match=r"'vit_msn' has not been checked.*\[unchecked_family\]"):
        loaded(checks=("unchecked_family",))
    assert loaded()[0](UNIT).shape == (2, 16)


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


@pytest.mark.parametrize(("family", "kept"), [("vit", True), ("convnext", False)])
def test_a_hub_models_stored_features_are_kept_if_they_were_right(hub, family, kept):
    saved(family)
    hf.ViTImageProcessor().save_pretrained(FOLDER)
    config = planned(path=None, model="some/model")
    assert recipe(config) == 2 and not Path("cache").exists()
    run_here(config, "downloads")
    assert recipe(config) == 2
    receipt = json.loads((file := Path("results/weights/own.json")).read_text())
    file.write_text(json.dumps({k: v for k, v in receipt.items() if k != "knows_families"}))
    assert recipe(config) == (1 if kept else 2)


def test_a_timm_checkpoint_whose_original_needed_its_own_loader(hub):
    name = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    model, images = timm.create_model(name).eval(), torch.rand(1, 3, 224, 224)
    FOLDER.mkdir()
    save_file(model.state_dict(), FOLDER / "model.safetensors")
    expected = model.forward_head(model.forward_features(images * 2 - 1), pre_logits=True)
    assert_close(loaded(None, name, "timm", image_size=224)[0](images), expected)
