"""The backbones that the default config lists, and what planning knows about them."""

import pytest
import timm
import torch
import torchvision

from dgflow.backbones.catalogue import NETWORK_SIZES
from dgflow.inputs.settings import BackboneEntry
from dgflow.pipeline.config import load_config
from helpers import write_config

pytestmark = pytest.mark.usefixtures("project")


def test_planning_knows_the_size_of_every_listed_network():
    entries = load_config().backbones.values()
    assert {entry.model for entry in entries if entry.library not in ("raw", "tfidf")} == set(
        NETWORK_SIZES
    )


def test_the_widths_of_the_resnets_are_their_libraries_own():
    with torch.device("meta"):
        for name in ("resnet18", "resnet50"):
            assert NETWORK_SIZES[name].width == torchvision.models.get_model(name).fc.in_features
            timm_name = f"{name}.a1_in1k"
            assert NETWORK_SIZES[timm_name].width == timm.create_model(timm_name).num_features


@pytest.mark.parametrize(
    "entry",
    [
        {"library": "transformers", "path": "my_weights"},
        {"library": "timm", "model": "vit_base_patch14_dinov2.lvd142m"},
    ],
)
def test_a_configs_own_dinov2_base_inherits_nothing(project, entry):
    write_config(project, {"backbones": {"dinov2_base": entry}})
    assert load_config().backbones["dinov2_base"] == BackboneEntry(**entry)
    smaller = load_config(overrides={"backbones": {"dinov2_base": {"image_size": 98}}})
    assert smaller.backbones["dinov2_base"] == BackboneEntry(**entry, image_size=98)


def test_one_setting_of_dinov2_base_can_be_changed():
    config = load_config(overrides={"backbones": {"dinov2_base": {"image_size": 98}}})
    expected = BackboneEntry(library="transformers", model="facebook/dinov2-base", image_size=98)
    assert config.backbones["dinov2_base"] == expected
