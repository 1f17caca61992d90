"""Time the training of heads on frozen features, in dgflow and in a plain PyTorch loop."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import nn

from dgflow.gpu_check.plain_losses import Minibatch, PlainLosses
from dgflow.gpu_check.samples import N_CLASSES, N_DOMAINS, Search, built_in
from dgflow.gpu_check.timing import Timing, milliseconds_on
from dgflow.training.batch import Batch
from dgflow.training.examples import Features
from dgflow.training.loop import group_trials, train
from dgflow.training.network import Classifier, two_layer_network
from dgflow.training.trial import Trial

ALGORITHMS = ("erm", "coral", "mixup", "mmd", "rsc", "sd", "vrex", "irm")
HIDDEN_UNITS = 256
WARMUP_STEPS = 2


def timings(examples: Features, trials: int, steps: int, plain_steps: int) -> Iterator[Timing]:
    """Yield the milliseconds of one step of one trial for each algorithm, and then their sum.

    Parameters
    ----------
    examples : Features
        The training examples, on the device that is to be timed.
    trials : int
        The number of trials in each algorithm's search.
    steps, plain_steps : int
        The number of steps that each trial is timed for, in dgflow and in the plain loop.
    """
    plain_total = 0.0
    our_total = 0.0
    for name in ALGORITHMS:
        timing = _time_algorithm(name, examples, trials, steps, plain_steps)
        plain_total += timing.plain
        our_total += timing.ours
        yield timing
    yield Timing("all eight algorithms", plain_total, our_total)


def _time_algorithm(
    name: str, examples: Features, n_trials: int, steps: int, plain_steps: int
) -> Timing:
    """Return the milliseconds of one step of one trial of an algorithm."""
    search = make_search(name, examples)
    device = examples.x.device

    # Libraries load their kernels on first use, which should not be timed.
    trial = search.trial(0)
    train_with_plain_pytorch(name, trial, draw_batches(trial, WARMUP_STEPS))
    train_with_dgflow([search.trial(number) for number in range(n_trials)], WARMUP_STEPS)

    plain_time = 0.0
    for number in range(n_trials):
        trial = search.trial(number)
        # The plain loop gets its batches ready-made, while dgflow's time includes drawing them.
        batches = draw_batches(trial, plain_steps)
        plain_loop = partial(train_with_plain_pytorch, name, trial, batches)
        plain_time += milliseconds_on(device, plain_loop)

    trials = [search.trial(number) for number in range(n_trials)]
    our_time = milliseconds_on(device, partial(train_with_dgflow, trials, steps))
    return Timing(
        title=search.algorithm.name,
        plain=plain_time / (n_trials * plain_steps),
        ours=our_time / (n_trials * steps),
    )


def make_search(name: str, examples: Features) -> Search:
    """Return a search over two-layer heads for the algorithm with this module name."""

    def new_model() -> Classifier:
        n_features = examples.x.shape[1]
        return two_layer_network(n_features, HIDDEN_UNITS, N_CLASSES).to(examples.x)

    return Search(built_in(name), examples, new_model)


def draw_batches(trial: Trial, steps: int) -> list[Batch]:
    """Return the batches that dgflow would train a trial on in its first steps."""
    return [batch for batch, _ in trial.batches(range(steps))]


def train_with_dgflow(trials: Sequence[Trial], steps: int) -> float:
    """Train the trials as a job would. Return the final loss of the last group's first trial."""
    torch.set_flush_denormal(True)
    for group in group_trials(trials):
        for _, losses in train(group, range(steps), may_replay=True):
            final_losses = losses
    return float(final_losses[0].item())


def train_with_plain_pytorch(name: str, trial: Trial, batches: Sequence[Batch]) -> float:
    """Train a trial's model on these batches as DomainBed would, and return the final loss."""
    torch.set_flush_denormal(False)
    hp = trial.hp
    body = nn.Sequential(trial.model.body, nn.Dropout(hp["dropout"]))
    plain_losses = PlainLosses(body, trial.model.head, hp)
    compute_loss = getattr(plain_losses, name)

    for batch in batches:
        # DomainBed starts a new optimiser when a penalty switches on.
        if batch.step in (0, hp.get("anneal_steps")):
            optimiser = torch.optim.Adam(
                trial.model.parameters(), lr=hp["lr"], weight_decay=hp["weight_decay"]
            )
        plain_losses.step = batch.step
        plain_losses.draws = batch.draws
        domains = zip(batch.x.chunk(N_DOMAINS), batch.y.chunk(N_DOMAINS), strict=True)
        loss = compute_loss([Minibatch(x, y) for x, y in domains])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return float(loss.item())
