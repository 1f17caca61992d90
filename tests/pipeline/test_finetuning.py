import re
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision

from dgflow.core.store import read_arrays
from dgflow.networks.algorithms import Algorithms
from helpers import (
    config_for,
    experiment,
    image_files,
    listing,
    needs_cuda,
    run_here,
    write_files,
)
from interruptions import stopping_at_save

ALGORITHMS = [
    f"ERM+{known.name}" if known.is_add_on else known.name
    for known in Algorithms({}).known.values()
    if not known.averages_trials  # That runs only in a comparison.
]


def trial_file(algorithm, held_out="a", backbone="small"):
    return Path(f"results/runs/complexity/toy/{backbone}/{held_out}/seed0/{algorithm}/trial0.npz")


@pytest.fixture
def small(project):
    """Makes configs that fine-tune a narrow, untrained network on synthetic images."""
    write_files(project / "images", image_files(each=6))
    torch.manual_seed(0)
    torch.save(torchvision.models.shufflenet_v2_x0_5().state_dict(), "small.pt")
    backbone = {"library": "torchvision", "model": "shufflenet_v2_x0_5", "image_size": 16}

    def config(algorithms, **settings):
        quick = {"finetune": True, "trials": 1, "held_out": ["a"], "steps": 9}
        search = {"batch_size": 4, "dropout": 0.1, "CDANN.adversary_dropout": 0.5}
        search |= {"SMA.average_from": 2}
        study = experiment(
            "complexity", backbones=["small"], algorithms=algorithms, search=search, **quick
        )
        backbones = {"small": backbone | {"path": "small.pt"}}
        return config_for("images", study | settings, backbones=backbones)

    return config


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_real_weights_move_and_learn_while_batch_norm_stands_still(project, real_data, device):
    study = experiment("complexity", backbones=["resnet18_a1"], algorithms=["ERM"], trials=1)
    study |= {"finetune": True, "keep_weights": True, "held_out": ["sketch"]}
    study |= {"steps": 31, "checkpoint_interval": 15, "search": {"batch_size": 8, "lr": 3e-4}}
    backbones = {"resnet18_a1": {"image_size": 112}}
    config = config_for(real_data / "pacs_sample", study, backbones=backbones, device=device)
    run_here(config, "trials")
    header, arrays = read_arrays(trial_file("ERM.balanced", "sketch", "resnet18_a1"))
    (trial,) = header["trials"]
    validation = [checkpoint["validation"] for checkpoint in trial["checkpoints"]]
    assert validation[0] < 0.3 and max(validation) > 0.5  # Chance is 1/7.
    moved = {
        name: not np.array_equal(before, arrays[name.replace("initial", str(trial["best_step"]))])
        for name, before in arrays.items()
        if "/initial/body" in name
    }
    assert all(has_moved for name, has_moved in moved.items() if "conv" in name)
    statistics = [has_moved for name, has_moved in moved.items() if "running_" in name]
    assert len(statistics) == 40 and not any(statistics)
    assert header["mixed_precision"] == (device == "cuda")


@pytest.mark.slow
def test_every_algorithm_can_be_fine_tuned_and_weights_are_not_kept(small):
    run_here(small(ALGORITHMS, steps=2))
    trials = listing("trials")
    assert sorted(trials.algorithm) == sorted(ALGORITHMS)
    assert not trials["flags"].str.contains("diverged").any()
    arrays = read_arrays(trial_file("ERM.balanced"))[1]
    assert {name for name in arrays if "/" in name} == {"trial0/losses", "trial0/predictions"}


@pytest.mark.parametrize(
    ("algorithm", "study"),
    [
        ("GroupDRO", "complexity"),
        ("Mixup", "compare"),
        ("CDANN+SWAD", "compare"),
        ("MIRO+LPFT+SMA", "complexity"),
    ],
)
def test_a_stopped_trial_resumes_to_the_same_result(small, capsys, algorithm, study):
    config, output = small([algorithm], keep_weights=True), trial_file(f"{algorithm}.balanced")
    if study == "compare":
        (own,) = config["experiments"]
        own |= {"study": study, "name": "complexity", "methods": own.pop("algorithms")}
    run_here(config, "trials")
    unbroken_header, unbroken = read_arrays(output)
    output.unlink()

    # The stop comes between the checkpoints of steps 4 and 8.
    with stopping_at_save(7):
        run_here(config, "trials")
    # With loader processes this time, which must change nothing.
    run_here(config, "trials", threads=2)
    assert re.search("step 0: .*\n.*step 4: .*\nResuming after step 6", capsys.readouterr().out)
    header, resumed = read_arrays(output)
    assert all(header[name] == unbroken_header[name] for name in ("trials", "finalists"))
    np.testing.assert_equal(dict(resumed), dict(unbroken))
    assert list(output.parent.iterdir()) == [output]


def test_a_damaged_checkpoint_is_not_used(small, capsys):
    checkpoint = trial_file("ERM.balanced").with_suffix(".resume")
    write_files(Path(), {str(checkpoint): b"PK half a file"})
    run_here(small(["ERM"], steps=1), "trials")
    assert "Starting over" in capsys.readouterr().out
    assert listing("trials").step.tolist() == [0]
