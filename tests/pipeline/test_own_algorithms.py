"""The contract as a method's author meets it: `dgflow check`, a run's errors, and add-ons."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import dgflow
from dgflow.core.errors import DgflowError
from dgflow.core.store import read_arrays
from dgflow.jobs.code import built_in_version
from dgflow.networks.algorithms import BUILT_IN, Algorithms
from dgflow.networks.jobs import FineTune, TrainHeads
from dgflow.training.algorithms import BUILT_IN_MODULES
from dgflow.training.search import OneOf, Whole, draw_hyperparameters
from helpers import (
    OWN_ALGORITHM,
    ROOT,
    blobs,
    config_for,
    experiment,
    image_files,
    listing,
    plan_of,
    run_here,
    write_config,
    write_files,
)
from helpers import dgflow as command

MANUAL = (ROOT / "docs/how-to/own-algorithm.md").read_text()
ADVERSARY = re.search(r"```python\n(# confusion.py\n.*?)```", MANUAL, re.DOTALL)[1]
IMPORTS = "import numpy as np, torch\nfrom torch import nn\nfrom dgflow.algorithm import *\n"
LOSS = "def loss(network, batch, hp, state):\n"
STEP = "def training_step(network, batch, hp, state):\n"
FIRST = "def before_training(network, sources, hp, state):\n"
ERM = LOSS + "    return batch.risk(network)\n"


@pytest.fixture(autouse=True)
def toy(project):
    np.savez("toy.npz", **blobs())


def config_with(source, methods=("Mine",), study="variance", **settings):
    Path("mine.py").write_text(IMPORTS + source)
    quick = {"methods": list(methods), "held_out": ["a"], "trials": 1, "search": {"lr": 0.02}}
    quick |= {"batches": ["balanced"]} if study == "variance" else {}
    own = {"Mine": {"path": "mine.py"}}
    return config_for("toy.npz", experiment(study, **quick | settings), algorithms=own)


def run_of(name, study="variance"):
    return read_arrays(Path(f"results/runs/{study}/toy/raw/a/seed0/{name}.balanced.npz"))


@pytest.mark.slow
@pytest.mark.parametrize("known", Algorithms({}).known.values(), ids=lambda known: known.name)
def test_every_built_in_algorithm_passes_the_check(cli, known):
    printed = cli("check", known.file)
    assert printed.count("ok      resuming is exact") == len(known.batches)
    assert "FAILED" not in printed


def test_the_manuals_adversary_passes_the_check_as_the_manual_shows(cli):
    Path("confusion.py").write_text(ADVERSARY)
    assert f"```text\n{cli('check', 'confusion.py')}```" in MANUAL


@pytest.mark.parametrize(
    ("page", "file"),
    [
        ("own-algorithm.md", "channel_dropout.py"),
        ("own-algorithm.md", "ema.py"),
        ("learning-curves.md", "shrink.py"),
        ("port-from-domainbed.md", "my_vrex.py"),
        ("port-from-domainbed.md", "my_fish.py"),
    ],
)
def test_the_manuals_other_examples_pass_the_check(cli, page, file):
    text = (ROOT / "docs/how-to" / page).read_text()
    Path(file).write_text(re.search(rf"```python\n(# {file}\n.*?)```", text, re.DOTALL)[1])
    assert "ok      resuming is exact" in cli("check", file)


def test_the_manuals_adversary_hides_the_domain_and_still_learns():
    np.savez("toy.npz", **(data := blobs(sizes=(60, 300, 300), width=12)))
    search = {"lr": 0.003, "Mine.lambda": 10}
    settings = {"steps": 600, "checkpoint_interval": 600, "keep_weights": True, "search": search}
    run_here(config_with(ADVERSARY, ["ERM", "Mine"], **settings), "trials")
    detected, x, domain = {}, data["X"][60:], data["domain"][60:]
    for name in ("ERM", "Mine"):
        weight, bias = (run_of(name)[1][f"trial0/599/body.0.{n}"] for n in ("weight", "bias"))
        hidden = np.maximum(x @ weight.T + bias, 0)
        detected[name] = LogisticRegression(max_iter=999).fit(hidden, domain).score(hidden, domain)
    assert detected["Mine"] < detected["ERM"] - 0.1
    assert listing("trials").id_accuracy.min() > 0.8


FAULTS = {
    "a parameter in state": (
        LOSS + "    w = state.setdefault('w', nn.Parameter(torch.ones(1)))\n"
        "    return batch.risk(network) * w.sum()",
        "state['w'] gets gradients and no update. Make it in before_training, as state[name] = Le",
    ),
    "a module in state": (
        FIRST + "    state['m'] = nn.Linear(network.width, 1)\n" + LOSS
        + "    return batch.risk(network) + state['m'](network.features(batch.x)).mean()",
        "state['m'] gets gradients and no update",
    ),
    "a global parameter": (
        "W = nn.Parameter(torch.ones(2))\n" + LOSS + "    return batch.risk(network) * W.sum()",
        "a parameter of shape (2,) outside `state` gets gradients and no update",
    ),
    "a global with its own optimiser": (
        "W = nn.Parameter(torch.ones(2))\nSGD = torch.optim.SGD([W], 0.01)\n" + LOSS
        + "    SGD.step(); SGD.zero_grad()\n    return batch.risk(network) * W.sum()",
        "outside `state` cannot be saved",
    ),
    "a module made late": (
        LOSS + "    state.setdefault('m', nn.Linear(1, 1))\n    return batch.risk(network)",
        "state['m'], of type Linear, cannot be saved and resumed. Make it in before_training",
    ),
    "an object in state": (
        LOSS + "    state['f'] = [lambda: 1]\n    return batch.risk(network)",
        "state['f'], of type list, cannot be saved and resumed. Keep tensors",
    ),
    "a forgotten learner": (
        ADVERSARY.replace("critic.descend(", "("),
        "state['critic'] gets gradients and no update. Call its descend(loss)",
    ),
    "backward alone": (
        STEP + "    (risk := batch.risk(network)).backward()\n    return risk",
        "the network gets gradients and no update. Call network.descend(loss).",
    ),
    "no comma": ('BATCHES = ("balanced")\n' + ERM, """is 'balanced'. Write ("balanced",)"""),
    "no such batches": ("BATCHES = ['equal']\n" + ERM, "BATCHES is ['equal']"),
    "no batches": ("BATCHES = ()\n" + ERM, "BATCHES is ()"),
    "other arguments": (
        ERM + "def after_step(network):\n    pass",
        "`after_step` must be written as after_step(network, step, hp, state).",
    ),
    "a bare number to search": ("SEARCH = {'x': 3}\n" + ERM, "SEARCH gives 'x' no range"),
    "a loss for each row": (
        LOSS + "    return batch.losses(network(batch.x))", "a tensor of one number"
    ),
    "a detached loss": (LOSS + "    return batch.risk(network).detach()", "has no gradient"),
    "a step that returns nothing": (
        STEP + "    network.descend(batch.risk(network))", "and not NoneType"
    ),
    "other weights": (
        ERM + "def evaluated_weights(network, hp, state):\n    return network",
        "`evaluated_weights` must return a list with a tensor for each",
    ),
    "DomainBed's class": ("class Mine:\n    def update(self): pass", "defines no function `loss`"),
}  # fmt: skip


@pytest.mark.parametrize(("source", "said"), FAULTS.values(), ids=FAULTS)
def test_a_fault_stops_a_run_early_and_fails_the_check(cli, capsys, source, said):
    with pytest.raises(DgflowError, match=re.escape(said)):
        run_here(config_with(source, steps=100), "trials")
    assert "step 12" not in capsys.readouterr().out
    assert said in cli("check", "mine.py", status=1)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (
            LOSS + "    return batch.risk(network) / (batch.step - 7)",
            "the loss is finite: it is inf at step 7",
        ),
        (
            LOSS + "    return network.features(batch.x).square().mean()",
            "moves: the network's head.weight and the network's head.bias did not",
        ),
        (
            "SEEN = []\n" + LOSS + "    SEEN.append(1)\n    return batch.risk(network) * len(SEEN)",
            "resuming is exact: resuming from step 20 gave different results",
        ),
        (
            "STACKABLE = True\n" + LOSS + "    return batch.losses(network(batch.x)).mean()",
            "as they do alone: the losses differ",
        ),
        (
            "STACKABLE = True\n" + LOSS + "    return batch.risk(network) * float(hp['lr'])",
            "Use only what `torch.vmap` allows, or remove STACKABLE",
        ),
        (
            "STACKABLE = True\nSTATIC_LOSS = True\n"
            + LOSS
            + "    return batch.risk(network) * (2 if batch.step > 3 else 1)",
            "its loss cannot be replayed, because it passes values between Python and tensors",
        ),
        (LOSS + "    return hp['rho']", "mine.py, line 5: KeyError: 'rho'"),
        ("def loss(:", "line 4: invalid syntax"),
    ],
)
def test_the_check_finds_what_a_run_would_not_name(cli, source, said):
    config_with(source)
    assert said in cli("check", "mine.py", status=2 if "syntax" in said else 1)


def test_a_stacked_loss_that_counts_its_padding_stops_a_run():
    stacked = "STACKABLE = True\nSTATIC_LOSS = True\n" + LOSS
    source = stacked + "    return batch.losses(network(batch.x)).mean()"
    with pytest.raises(DgflowError, match="its loss changes when trials are stacked"):
        run_here(config_with(source, trials=2), "trials")

    source = stacked + "    return batch.mean(batch.losses(network(batch.x)))"
    run_here(config_with(source, ["ERM", "Mine"], trials=2), "trials")
    for name in ("trial0/losses", "trial1/losses"):
        np.testing.assert_allclose(run_of("Mine")[1][name], run_of("ERM")[1][name], rtol=1e-5)


SOUND = {
    "a scale for one step": LOSS + "    scale = torch.tensor(1.0, requires_grad=True)\n"
    "    risk = batch.mean(batch.losses(network(batch.x) * scale))\n"
    "    return risk + torch.autograd.grad(risk, scale, create_graph=True)[0] ** 2",
    "a parameter updated by hand": LOSS + "    w = state.get('w', torch.ones(1))\n"
    "    w = state['w'] = (0.99 * w).detach().requires_grad_()\n"
    "    return batch.risk(network) * w.sum()",
    "plain values and global generators": LOSS + "    import random\n"
    "    state.setdefault('seen', []).append((np.random.rand(2), np.float32(random.random())))\n"
    "    noise = float(state['seen'][batch.step // 2][0][0] + state['seen'][-1][1])\n"
    "    return batch.risk(network) * (noise + torch.rand(()))",
    "a learner that the loss trains": FIRST + "    state['t'] = Learner(torch.zeros(()), lr=0.1)\n"
    + LOSS + "    (t,) = state['t'].parameters()\n    return batch.risk(network) * (-t).exp() + t",
    "another optimiser": FIRST + "    state['t'] = nn.Parameter(torch.zeros(()))\n"
    "    state['sgd'] = torch.optim.SGD([state['t']], 0.01, momentum=0.9)\n" + STEP
    + "    loss = batch.risk(network) * (-state['t']).exp() + state['t']\n"
    "    (state['t'].grad,) = torch.autograd.grad(loss, state['t'], retain_graph=True)\n"
    "    network.descend(loss)\n    state['sgd'].step()\n    return loss",
    "a changed copy of its argument": LOSS + "    from dataclasses import replace\n"
    "    return batch.risk(replace(network, head_bias=2 * network.head_bias))",
    "a teacher": FIRST + "    state['teacher'] = network.copy()\n" + LOSS
    + "    with torch.no_grad():\n        taught = state['teacher'](batch.x)\n"
    "    return batch.risk(network) + (network(batch.x) - taught).square().mean()\n"
    "def after_step(network, step, hp, state):\n"
    "    if step % 7 == 0:\n        state['teacher'] = network.copy()",
}  # fmt: skip


@pytest.mark.parametrize("source", SOUND.values(), ids=SOUND)
def test_what_is_sound_passes_the_check(cli, source):
    config_with(source)
    printed = cli("check", "mine.py")
    assert "ok      resuming is exact" in printed and "Warning" not in printed


def test_a_learner_that_has_descended_in_loss_does_not_descend_the_loss_too():
    as_loss = ADVERSARY.replace("training_step", "loss").replace("    network.descend(loss)\n", "")
    found = []
    for source in (ADVERSARY, as_loss):
        run_here(config_with(source), "trials")
        found.append(run_of("Mine")[1]["trial0/losses"])
    np.testing.assert_array_equal(*found)


def test_a_guessed_hook_stops_the_check_and_a_run_and_the_advice_retrains_nothing(cli):
    guesses = "SERCH = {}\ndef on_validation(loss):\n    pass\ndef _spare():\n    pass\n"
    config = config_with(guesses + ERM)
    said = "mine.py: nothing uses `on_validation` and `SERCH`. The hooks are before_training, "
    assert said in cli("check", "mine.py", status=1)
    with pytest.raises(DgflowError, match=said) as raised:
        plan_of(config)

    algorithms = {"Mine": Path("mine.py")}
    source = Algorithms(algorithms).known["mine"].source
    (advice,) = re.findall(r"`(UNUSED_NAMES = .*?)`", str(raised.value))
    config_with(f"{advice}\n{guesses}{ERM}")
    assert Algorithms(algorithms).find("methods", "Mine").source == source


@pytest.mark.parametrize(
    "guess",
    [
        "def after_stpe(network, step, hp, state):\n    pass",
        "def on_epoch_end(model):\n    pass",
        "def step(network):\n    return batch.step",
        "SELECT_LAST = True",
        "LR = 0.1",
        "from beside import BATCHES",
    ],
)
def test_what_dgflow_would_silently_pass_over_stops_a_run(guess):
    with pytest.raises(DgflowError, match=r"nothing uses|imports BATCHES"):
        plan_of(config_with(f"{guess}\n{ERM}"))


def test_a_misspelt_declaration_of_an_estimator_stops_a_run():
    with pytest.raises(DgflowError, match="nothing uses `SERCH`"):
        plan_of(config_with("SERCH = {}\ndef estimator(hp):\n    pass", study="compare"))


def test_a_harmless_unused_name_gets_only_a_warning(cli, project):
    spare = "COLOUR = 'red'\ndef plot(values):\n    pass\n"
    write_config(project, config_with(spare + ERM, ["Mine+SMA"]))
    said = "mine.py: nothing uses `plot` and `COLOUR`. The hooks are before_training, "
    assert said in cli("check", "mine.py")
    assert command(project, "run", "trials").count(f"dgflow: warning: {said}") == 1
    assert listing("trials").algorithm.tolist() == ["Mine+SMA"]


def test_an_own_add_on_hears_the_training_weights_and_names_those_that_are_scored(capsys):
    source = (
        "def after_validation(network, validation, hp, state):\n"
        "    print('heard', validation.step, validation.accuracy, *validation.losses)\n"
        "    state.setdefault('first', network.weights())\n"
        "def evaluated_weights(network, hp, state):\n    return state['first']"
    )
    run_here(config_with(source, ["ERM", "erm + mine"]), "trials")
    lines = re.findall(r"^heard (.*)", capsys.readouterr().out, re.MULTILINE)
    (header, plain), (_, added) = run_of("ERM"), run_of("ERM+Mine")
    domain = plain["domain"][plain["domain"] > 0]
    expected = [
        [scores["step"], scores["validation"], *(losses[domain == d].mean() for d in (1, 2))]
        for scores, losses in zip(
            header["trials"][0]["checkpoints"], plain["trial0/losses"], strict=True
        )
    ]
    np.testing.assert_allclose(np.loadtxt(lines), expected, rtol=1e-5)
    assert (added["trial0/losses"] == added["trial0/losses"][0]).all()
    # Plain ERM is a stack, whose products round otherwise on some CPUs.
    np.testing.assert_allclose(added["trial0/losses"][0], plain["trial0/losses"][0], rtol=1e-6)


def test_an_algorithm_and_its_add_on_each_get_the_helper_beside_them(project, capsys):
    hooks = {"one": ERM, "two": "def after_step(network, step, hp, state):\n    pass\n"}
    for name, hook in hooks.items():
        source = f"import beside\nprint('{name} has', beside.NAME)\n{hook}"
        files = {"main.py": source.encode(), "beside.py": f"NAME = '{name}'".encode()}
        write_files(project / name, files)
    own = {"algorithms": {name: {"path": f"{name}/main.py"} for name in hooks}}
    run_here(config_with(ERM, ["one+two"]) | own, "trials")
    assert "one has one\ntwo has two\n" in capsys.readouterr().out


def test_swad_is_selected_and_exported_as_it_ends_and_sees_no_test_label():
    data, found = blobs(), []
    settings = {"steps": 60, "checkpoint_interval": 5, "trials": 2, "keep_weights": True}
    for _ in range(2):
        np.savez("toy.npz", **data)
        run_here(
            config_with(ERM, ["CORAL+SWAD"], "compare", **settings), "compare_runs", "candidates"
        )
        found.append(run_of("CORAL+SWAD", "compare")[1]["trial1/59/head.weight"])
        np.random.default_rng(0).shuffle(data["label"][:60])
    np.testing.assert_array_equal(*found)
    assert listing("compare_runs").step.dropna().tolist() == [59]
    model = dgflow.load("results/models/compare/toy/raw/CORAL+SWAD.npz")
    assert (model.header_["method"], model.header_["choice"]["step"]) == ("CORAL+SWAD", 59)
    assert (model.predict(data["X"][60:]) == data["label"][60:]).mean() > 0.8


@pytest.mark.parametrize("study", ["complexity", "variance"])
def test_every_rule_takes_swads_last_checkpoint(study):
    rules = ["training_domain", "leave_one_domain_out", "oracle"]
    names = {"algorithms" if study == "complexity" else "methods": ["DANN+SWAD"]}
    own = experiment(study, held_out=["a"], selection=rules, search={"lr": 1}, **names)
    table = "complexity_selected" if study == "complexity" else "variance_runs"
    run_here(config_for("toy.npz", own), table)
    assert listing(table).step.tolist() == [11] * 3


def test_settings_reach_a_recipe_from_each_of_its_parts():
    search = {"lr": 1, "CORAL.gamma": 2, "SWAD.tolerance": 3, "coral+swad.lr": 4}
    methods = ["CORAL", "CORAL+SWAD", "ERM+SWAD"]
    given = {"search": search, "steps": 5001, "checkpoint_interval": None}
    specs = [job.spec for job in plan_of(config_with(ERM, methods, **given)).jobs.of(TrainHeads)]
    assert [(spec.search, spec.interval) for spec in specs] == [
        ({"lr": 1, "gamma": 2}, 300),
        ({"lr": 4, "gamma": 2, "tolerance": 3}, 100),
        ({"lr": 1, "tolerance": 3}, 100),
    ]


@pytest.mark.parametrize("study", ["variance", "compare"])
@pytest.mark.parametrize(
    ("method", "said"),
    [
        ("SWAD", "SWAD is an add-on. Write it after an algorithm, as in ERM+SWAD."),
        ("ERM+CORAL", "CORAL is an algorithm. Only an add-on"),
        ("ERM+SWAD+SMA", "SMA and SWAD both choose the weights to evaluate"),
        ("ERM+SWAT", "unknown algorithm 'SWAT'. Did you mean 'SWAD'?"),
        ("MIRO", "MIRO works only when a backbone is fine-tuned"),
        ("SAM+LP-FT", "LPFT works only when a backbone is fine-tuned"),
    ],
)
def test_a_recipe_that_cannot_run_is_refused(study, method, said):
    with pytest.raises(DgflowError, match=re.escape(said)):
        plan_of(config_with(ERM, [method], study))


def test_what_needs_a_backbone_is_only_fine_tuned_when_both_ways_are_asked(project):
    write_files(project / "images", image_files())
    methods = ["ERM+SMA", "MIRO"]
    study = experiment("compare", backbones=["resnet18"], methods=methods, finetune="both")
    plan = plan_of(config_for("images", study))
    names = [row.algorithm for row in plan.units[0].methods]
    assert names == ["constant", "ERM+SMA", "MIRO+finetune", "ERM+SMA+finetune"]
    assert {job.spec.algorithm.name for job in plan.jobs.of(FineTune)} == set(methods)


@pytest.mark.parametrize("name", ["ERM", "group_dro", "DANN", "swad", "ERM+SMA"])
def test_a_users_file_replaces_the_built_in_algorithm_of_the_same_name(name):
    config = config_with(OWN_ALGORITHM, [name]) | {"algorithms": {name: {"path": "mine.py"}}}
    run_here(config, "trials")
    assert listing("trials")[["algorithm", "focus"]].to_numpy().tolist() == [[name, 2]]


def test_two_of_a_users_files_cannot_share_a_name():
    with pytest.raises(DgflowError, match="the name is taken by 'MyDro'"):
        Algorithms({"MyDro": Path("one.py"), "my_dro": Path("two.py")})


def test_every_file_of_a_built_in_algorithm_is_listed_once():
    files = [file.stem for file in BUILT_IN.glob("*.py") if file.stem != "__init__"]
    assert sorted(BUILT_IN_MODULES) == sorted(files)


def test_the_digest_of_a_users_file_is_that_of_earlier_releases():
    Path("beside.py").write_text("FOCUS: int = 2\n")
    Path("mine.py").write_text("import beside\n" + IMPORTS + ERM)
    source = Algorithms({"Mine": Path("mine.py")}).find("methods", "Mine").source
    assert source.code == "ce0515155135a75749dfe6ac891feecaefd1d0d442bdae8d8b69037664ff5c5d"


def test_editing_dann_outdates_cdann_which_is_built_on_it(project):
    for name in ("dann.py", "cdann.py"):
        (project / name).write_text((BUILT_IN / name).read_text())
    assert built_in_version(project / "cdann.py") == "revision 1"
    (project / "dann.py").write_text((BUILT_IN / "dann.py").read_text().replace("ReLU", "GELU"))
    assert not built_in_version(project / "cdann.py").startswith("revision")


def test_a_loss_that_draws_from_torch_gives_the_numbers_of_dgflow_0_1():
    run_here(config_with(LOSS + "    return batch.risk(network) * torch.rand(())"), "trials")
    losses = [each["loss"] for each in run_of("Mine")[0]["trials"][0]["checkpoints"]]
    assert losses == pytest.approx([0.26437, 0.058028, 0.109082, 0.12827], rel=1e-4)


ESTIMATOR = "SEARCH = {'neighbours': Whole(OneOf(5, (1, 5)))}\ndef estimator(hp):\n    pass\n"


def algorithms_with(source):
    Path("knn.py").write_text(source)
    return Algorithms({"Knn": Path("knn.py")})


def test_a_file_is_an_estimator_only_if_it_has_no_hooks():
    file = algorithms_with(ESTIMATOR).known["knn"]
    assert (file.is_estimator, file.is_add_on, file.fault(), file.warning) == (
        True,
        False,
        None,
        "",
    )
    file = algorithms_with(ESTIMATOR + ERM).known["knn"]
    assert not file.is_estimator and "nothing uses `estimator`" in file.fault()
    assert "nor `estimator`" in algorithms_with("").known["knn"].fault()


def test_an_estimator_searches_its_own_hyperparameters_only():
    algorithms = algorithms_with(ESTIMATOR)
    overrides = algorithms.overrides("search", {"knn.neighbours": [1, 5]})
    assert overrides == {"": {}, "Knn": {"neighbours": [1, 5]}}
    with pytest.raises(DgflowError, match="unknown hyperparameter 'lr'"):
        algorithms.overrides("search", {"Knn.lr": 1})


@pytest.mark.parametrize("name", ["Knn", "Knn+SWAD", "ERM+Knn"])
def test_an_estimator_is_refused_where_a_network_is_needed(name):
    with pytest.raises(DgflowError, match="only in the study `compare`"):
        algorithms_with(ESTIMATOR).find("methods", name)


def test_options_that_are_not_all_numbers_are_drawn_as_they_are():
    space = {
        "weights": OneOf("uniform", ("uniform", "distance")),
        "bootstrap": OneOf(True, (True, False)),
        "depth": OneOf(None, (None, 3)),
        "leaves": Whole(OneOf(None, (None, 8.5))),
        "gamma": OneOf(1, (1, 2)),
    }
    draws = [draw_hyperparameters(space, {}, 0, trial) for trial in range(30)]
    assert {name: {repr(hp[name]) for hp in draws} for name in space} == {
        "weights": {"'uniform'", "'distance'"},
        "bootstrap": {"True", "False"},
        "depth": {"None", "3"},
        "leaves": {"None", "8"},
        "gamma": {"1.0", "2.0"},
    }


def test_an_estimator_can_be_loaded_without_torch():
    code = "import sys, dgflow.networks.loading; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
