"""A model's file is built into a network without running foreign code or using the network."""

import builtins
import json
import socket
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers as hf
from transformers import dynamic_module_utils
from transformers.integrations import hub_kernels

from dgflow.backbones import portable
from dgflow.backbones.description import Encoding, Weights
from dgflow.backbones.networks import load_backbone
from dgflow.backbones.portable import pack_backbone, unpack_backbone
from dgflow.backbones.preprocessing import IMAGENET_MEAN, IMAGENET_STD
from dgflow.core.digest import tree_digest
from dgflow.core.errors import DgflowError

SIDE = 32
IMAGES = torch.rand(2, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
LAYERS = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = LAYERS | {"intermediate_size": 8, "image_size": SIDE, "patch_size": 8}
STAGES = {"embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1]}
DETR = {
    "d_model": 8,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 1,
    "decoder_attention_heads": 1,
    "encoder_ffn_dim": 8,
    "decoder_ffn_dim": 8,
    "num_queries": 2,
}
RESNET_INSIDE = DETR | {"backbone_config": STAGES | {"model_type": "resnet"}}
TIMM_INSIDE = {"model_type": "timm_backbone", "backbone": "test_resnet", "out_indices": [1, 2]}
FOREIGN_CODE = {"AutoConfig": "stranger/code--a.Config", "AutoModel": "stranger/code--a.Model"}
KERNEL = "stranger/kernel"


@pytest.fixture(autouse=True)
def sealed(monkeypatch):
    """Block each attempt to connect, prompt or load code, and fail even if the error is caught."""
    attempts = []

    def block(owner, name):
        def refuse(*arguments, **options):
            attempts.append(name)
            raise RuntimeError(f"{name} is blocked")

        monkeypatch.setattr(owner, name, refuse)

    block(socket, "getaddrinfo")
    block(socket.socket, "connect")
    block(builtins, "input")
    block(hub_kernels, "get_kernel")
    block(dynamic_module_utils, "get_cached_module_file")
    yield
    assert attempts == []


def packed(encoding, path):
    """Return the features of some saved weights, and what a model's file would hold of them."""
    encoding = replace(encoding, local=True, image_size=SIDE, mean=IMAGENET_MEAN, std=IMAGENET_STD)
    record = Weights(tree_digest(path), "main")
    features = load_backbone(encoding, record, path)(IMAGES)
    return features, encoding, *pack_backbone(encoding, record, path, {})


def transformer(folder, family="vit", options=VIT):
    torch.manual_seed(0)
    hf.AutoModel.from_config(hf.AutoConfig.for_model(family, **options)).save_pretrained(folder)
    return packed(Encoding("transformers", recipe=2), folder)


def named_network(folder, library, name):
    torch.manual_seed(0)
    build = timm.create_model if library == "timm" else torchvision.models.get_model
    torch.save(build(name).state_dict(), folder / "weights.pt")
    return packed(Encoding(library, name), folder / "weights.pt")


def unpacked(encoding, options, arrays):
    return unpack_backbone(encoding, options, arrays, Path("model.npz"))


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    return transformer(tmp_path_factory.mktemp("vit"))


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    return transformer(tmp_path_factory.mktemp("detr"), "detr", RESNET_INSIDE)


@pytest.fixture(scope="module", params=["timm", "torchvision"])
def convnet(request, tmp_path_factory):
    name = {"timm": "test_resnet", "torchvision": "shufflenet_v2_x0_5"}[request.param]
    return named_network(tmp_path_factory.mktemp(name), request.param, name)


@pytest.mark.parametrize(
    "extra",
    [
        {"auto_map": FOREIGN_CODE, "trust_remote_code": True},
        {"attn_implementation": KERNEL},
        {"_attn_implementation": KERNEL, "_attn_implementation_internal": KERNEL},
        {"experts_implementation": KERNEL},
        {"quantization_config": {"quant_method": "mxfp4"}},
        {"backbone": "stranger/model", "use_pretrained_backbone": True, "use_timm_backbone": False},
        {"transformers_weights": "elsewhere.safetensors", "name_or_path": "stranger/model"},
        {"num_labels": 10**12, "return_dict": False, "dtype": "load"},
    ],
)
def test_options_that_say_how_to_load_a_model_have_no_effect(vit, detr, extra):
    features, encoding, options, arrays = vit
    assert torch.equal(unpacked(encoding, options | extra, arrays)(IMAGES), features)

    features, encoding, options, arrays = detr
    nested = {"backbone_config": options["backbone_config"] | extra}
    assert torch.equal(unpacked(encoding, options | extra | nested, arrays)(IMAGES), features)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_type": "custom", "auto_map": FOREIGN_CODE}, "no vision model of the family"),
        ({"model_type": "rwkv"}, "no vision model of the family"),
        ({"model_type": ["vit"]}, "no vision model of the family"),
        ({"model_type": "detr", "backbone_config": {"model_type": "yoso"}}, "no vision model"),
        ({"model_type": "detr", "backbone_config": TIMM_INSIDE | {"backbone": "a"}}, "timm has no"),
        ({"model_type": "timm_backbone", "backbone": "hf-hub:a/b"}, "`backbone` may not be"),
        ({"model_type": "timm_wrapper", "architecture": "local-dir:a"}, "`architecture` may not"),
        (
            {
                "model_type": "timm_wrapper",
                "architecture": "test_resnet",
                "model_args": {"checkpoint_path": "weights.pt"},
            },
            "may not set `checkpoint_path`",
        ),
        ({"model_type": "vit", "hidden_act": KERNEL}, "`hidden_act` may not be"),
        ({"model_type": "vit", "patch_size": {"auto_map": 1}}, "`patch_size` may not be"),
        ({"model_type": "dinov2", "num_hidden_layers": 10**5}, "more than 1000 layers"),
        ({"model_type": "resnet", "depths": [600, 600]}, "more than 1000 layers"),
        (VIT | {"model_type": "vit", "intermediate_size": 10**12}, r"needs 17,000,\S+ weights"),
    ],
)
def test_an_architecture_that_is_not_allowed_is_never_built(vit, monkeypatch, options, message):
    _, encoding, _, arrays = vit
    monkeypatch.delattr(portable, "build_transformer")
    with pytest.raises(DgflowError, match=message):
        unpacked(encoding, options, arrays)


@pytest.mark.parametrize(
    ("library", "model", "options", "message"),
    [
        ("timm", "hf-hub:stranger/model", {}, "timm has no model"),
        ("timm", "local-dir:folder", {}, "timm has no model"),
        ("timm", "test_resnet", {"pretrained": True}, "`pretrained` may not be"),
        ("torchvision", "resnet18", {"weights": "DEFAULT"}, "`weights` may not be"),
        ("torchvision", "googlenet", {"aux_logits": "yes"}, "`aux_logits` may not be"),
        ("torchvision", "fcn_resnet50", {}, "no classifier 'fcn_resnet50'"),
        ("torchvision", "vit_b_16", {"image_size": 1_600_000}, "lacks the array"),
    ],
)
def test_only_built_in_networks_can_be_named(vit, library, model, options, message):
    _, encoding, _, arrays = vit
    with pytest.raises(DgflowError, match=message):
        unpacked(replace(encoding, library=library, model=model), options, arrays)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("library", "raw"),
        ("model", 1),
        ("image_size", 0),
        ("image_size", 10**6),
        ("image_size", "224"),
        ("mean", None),
        ("mean", (0.5,)),
        ("mean", (0.5, 0.5, float("nan"))),
        ("std", (1, 1, 0)),
        ("pooling", "max"),
        ("shape", (1, 1, 1)),
        ("pixel_range", (1, 1)),
        ("recipe", 3),
    ],
)
def test_an_encoding_that_dgflow_cannot_have_written_is_refused(vit, name, value):
    _, encoding, options, arrays = vit
    with pytest.raises(DgflowError, match=f"model.npz cannot be loaded: .*`{name}`"):
        unpacked(replace(encoding, **{name: value}), options, arrays)


@pytest.mark.parametrize("damage", ["missing", "extra", "renamed", "reshaped", "text"])
def test_arrays_must_be_exactly_those_of_the_architecture(vit, convnet, damage):
    for features, encoding, options, arrays in (vit, convnet):
        assert torch.equal(unpacked(encoding, options, arrays)(IMAGES), features)
        name = next(name for name, array in arrays.items() if array.ndim == 4)
        others = {other: array for other, array in arrays.items() if other != name}
        damaged = {
            "missing": others,
            "extra": arrays | {"surplus": np.zeros(1, np.float32)},
            "renamed": others | {"surplus": arrays[name]},
            "reshaped": others | {name: arrays[name].ravel()},
            "text": others | {name: arrays[name].astype(str)},
        }
        with pytest.raises(DgflowError, match=r"model\.npz cannot be loaded"):
            unpacked(encoding, options, damaged[damage])


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("vit", VIT | {"auto_map": FOREIGN_CODE, "a_note": "by/someone"}),
        ("siglip_vision_model", VIT | {"vision_use_head": False}),
        ("vit_msn", VIT),
        ("regnet", STAGES | {"groups_width": 4}),
        ("detr", DETR | {"backbone_config": TIMM_INSIDE}),
        ("timm_wrapper", {"architecture": "test_resnet", "model_args": {"act_layer": "gelu"}}),
    ],
)
def test_unusual_models_that_dgflow_exports_are_loaded(tmp_path, family, options):
    torch.manual_seed(0)
    config = hf.AutoConfig.for_model(family, **options)
    hf.MODEL_MAPPING[type(config)](config).save_pretrained(tmp_path)
    features, *stored = packed(Encoding("transformers", recipe=2), tmp_path)
    assert (unpacked(*stored)(IMAGES) - features).abs().max() <= 1e-5 * features.abs().max()


def test_a_network_that_cannot_be_built_without_memory_is_loaded(tmp_path):
    features, *stored = named_network(tmp_path, "torchvision", "regnet_y_400mf")
    assert torch.equal(unpacked(*stored)(IMAGES), features)


def test_a_model_that_would_change_on_loading_is_not_exported(tmp_path, monkeypatch):
    allowed_config = portable.transformers_config
    monkeypatch.setattr(
        portable,
        "transformers_config",
        lambda options: allowed_config(options | {"hidden_act": "tanh"}),
    )
    with pytest.raises(DgflowError, match="cannot be saved"):
        transformer(tmp_path, "vit_msn", VIT | {"initializer_range": 0.5})


@pytest.mark.parametrize("family", ["vit", "custom"])
def test_a_folder_of_weights_runs_no_code_of_its_own_either(tmp_path, family):
    features, encoding, _, _ = transformer(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config |= {"model_type": family, "auto_map": FOREIGN_CODE, "attn_implementation": KERNEL}
    (tmp_path / "config.json").write_text(json.dumps(config))
    if family == "vit":
        assert torch.equal(packed(encoding, tmp_path)[0], features)
    else:
        with pytest.raises(DgflowError, match="transformers cannot load"):
            packed(encoding, tmp_path)
