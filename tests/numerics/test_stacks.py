"""What a GPU relies on, as far as a CPU can show it; and the CUDA tests, where there is one."""

from collections import Counter
from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from dgflow.gpu_check import agreement, images_speed
from dgflow.gpu_check.heads_speed import timings
from dgflow.gpu_check.samples import Search, built_in, features, photo
from dgflow.jobs.device import available_device
from dgflow.training.loop import group_trials, train
from dgflow.training.network import two_layer_network
from dgflow.training.stack import Stack
from dgflow.training.state import copy_to_cpu
from dgflow.training.tape import NotStaticError, Tape
from helpers import needs_cuda

CPU = torch.device("cpu")


def search_of(name, dtype=torch.float64, mixed=False, **overrides):
    def new_model():
        return two_layer_network(6, 12, 7, mixed).to(dtype)

    examples = features(90, (6,), torch.zeros((), dtype=dtype))
    return Search(built_in(name), examples, new_model, agreement.UNEVEN | overrides)


def losses_of(trials, steps=8, **options):
    return torch.stack([losses for _, losses in train(trials, range(steps), **options)])


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.counts[op.overloadpacket.__name__] += 1
        return op(*args, **kwargs or {})


@pytest.mark.parametrize("name", ["erm", "vrex", "mixup", "rsc", "group_dro"])
def test_between_checkpoints_any_number_of_trials_takes_the_same_operations_and_no_copy(name):
    actual = []
    for count in (2, 20):
        stack = Stack(list(map(search_of(name).trial, range(count))), as_on_gpu=True)
        steps = stack.steps(range(1, 12), interval=10)
        for _ in range(2):
            next(steps)
        with Operations() as seen:
            for _ in range(7):
                next(steps)
        actual.append(seen.counts)
    assert actual[0] == actual[1] and actual[0]["bmm"] >= 7 * 5
    # These are how values get from NumPy into a tensor, and from a tensor into Python.
    assert not actual[0].keys() & {"lift_fresh", "_local_scalar_dense", "nonzero"}


def test_a_gpus_adam_is_each_trials_own(monkeypatch):
    search = search_of("vrex", weight_decay=[0, 0.1, 0.01])
    alone = torch.cat([losses_of([search.trial(number)]) for number in range(3)], dim=1)
    monkeypatch.setattr("dgflow.training.loop.Stack", partial(Stack, as_on_gpu=True))
    torch.testing.assert_close(losses_of(list(map(search.trial, range(3)))), alone)


@pytest.mark.parametrize("name", ["group_dro", "vrex"])
def test_a_trial_goes_on_in_another_stack(name):
    first, second = (list(map(search_of(name).trial, range(3))) for _ in range(2))
    losses_of(second, steps=4)
    later = [losses for _, losses in train(second[1:], range(4, 8))]
    torch.testing.assert_close(torch.stack(later), losses_of(first)[4:, 1:])


@pytest.mark.parametrize("name", ["group_dro", "mmd"])
def test_a_stack_resumes_to_the_same_bits_from_the_middle_of_its_replays(name):
    # Only products of a realistic size round differently when they are transposed.
    examples = features(90, (512,), torch.zeros(()))
    model = partial(two_layer_network, 512, 256, 7)
    search = Search(built_in(name), examples, model, {"batch_size": [32, 20]})
    undisturbed, resumed = (list(map(search.trial, range(2))) for _ in range(2))
    for step, _ in train(undisturbed, range(8)):
        if step == 3:
            for source, target in zip(undisturbed, resumed, strict=True):
                target.restore(copy_to_cpu(source.snapshot()))
    list(train(resumed, range(4, 8)))
    for actual, expected in zip(resumed, undisturbed, strict=True):
        assert all(map(torch.equal, actual.network.weights(), expected.network.weights()))


@pytest.mark.parametrize("may_replay", [False, True])
def test_bfloat16_changes_the_losses_only_slightly(may_replay):
    exact, mixed = (
        losses_of([search_of("coral", torch.float32, mixed).trial(0)], may_replay=may_replay)
        for mixed in (False, True)
    )
    assert 1e-6 < (exact - mixed).abs().max() < 1e-2


def test_a_cpu_stacks_only_trials_whose_batches_are_alike():
    examples = features(90, (512,), torch.zeros(()))
    sizes = {"batch_size": [8, 400, 9, 390]}
    model = partial(two_layer_network, 512, 256, 7)
    for name, expected in (("erm", [[400, 390], [9, 8]]), ("sam", [[8], [400], [9], [390]])):
        trials = map(Search(built_in(name), examples, model, sizes).trial, range(4))
        assert [[t.hp["batch_size"] for t in group] for group in group_trials(trials)] == expected


def test_a_tape_repeats_all_that_varies_and_nothing_else():
    def step(x, total):
        constant = torch.arange(3.0).exp()
        fresh = torch.zeros(3)
        fresh.add_(x).unsqueeze_(0)
        total.add_(fresh[0] * constant)
        return total.sort().values

    x = torch.ones(3)
    total = torch.zeros(3)
    plain_total = torch.zeros(3)
    with Tape([x]) as tape:
        result = step(x, total)
    step(x, plain_total)
    for values in ([1.0, -2, 3], [0.5, 9, -4]):
        x.copy_(torch.tensor(values))
        tape.replay()
        assert torch.equal(result, step(x, plain_total))
    assert len(tape.varying_operations) == 5


@pytest.mark.parametrize(
    "step", [lambda x: x.sum().item(), lambda x: x[x > 0], lambda x: x + torch.tensor([1.0, 2, 3])]
)
def test_a_tape_refuses_what_a_cuda_graph_could_not_hold(step):
    with pytest.raises(NotStaticError), Tape([x := torch.ones(3)]):
        step(x)


@needs_cuda
@pytest.mark.parametrize("test", agreement.TESTS, ids=lambda test: test.__name__)
def test_on_a_gpu(test):
    test(available_device("cuda", "the test needs a GPU"))


def test_the_gpu_checks_tests_pass_on_a_cpu():
    for test in set(agreement.TESTS) - {agreement.a_stack_never_waits_for_the_device}:
        test(CPU)


def test_the_gpu_check_notices_a_wrong_adam(monkeypatch):
    monkeypatch.setattr("dgflow.training.optimiser.StackedAdam.step", lambda *_: None)
    with pytest.raises(AssertionError, match="CORAL: "):
        agreement.stacks_train_as_single_trials_do(CPU)


def test_the_gpu_checks_benchmarks_run_on_a_cpu():
    photos = partial(images_speed.Photos, [photo(0, (40, 30))], 6, 32)
    rows = [
        *timings(features(90, (6,), torch.zeros(())), trials=1, steps=3, plain_steps=1),
        *images_speed.extraction(photos(), CPU, workers=1),
        *images_speed.fine_tuning(photos(augments=True), CPU, workers=1, batch_size=1, steps=1),
    ]
    assert len(rows) == 9 + 2 + 3 and all(row.plain > 0 < row.ours for row in rows)
