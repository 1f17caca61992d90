"""A sweep: the trials of one algorithm, with one set of domains held out and one seed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dgflow.core.digest import seed_from
from dgflow.core.names import listed
from dgflow.core.progress import progress
from dgflow.core.store import Arrays
from dgflow.data.dataset import Dataset
from dgflow.evaluation.selection import Configuration, best_by_any
from dgflow.networks.flags import flagged
from dgflow.networks.history import History
from dgflow.networks.jobs import NetworkRun, Training
from dgflow.networks.resume import ResumeFile
from dgflow.networks.scoring import Scoring
from dgflow.training.algorithm import Algorithm
from dgflow.training.examples import Examples
from dgflow.training.halving import cuts, survivors
from dgflow.training.hooks import Validation
from dgflow.training.loop import groups, train
from dgflow.training.network import Classifier
from dgflow.training.sampling import Sampler, SubsetSampler, proportional_sizes
from dgflow.training.search import SPACES, draw_hyperparameters
from dgflow.training.state import seed_generators
from dgflow.training.trial import Trial


class Sweep:
    def __init__(
        self,
        spec: Training,
        algorithm: Algorithm,
        corpus: Dataset,
        examples: Examples,
        new_model: Callable[[], Classifier],
        device: torch.device,
    ) -> None:
        self.spec, self.algorithm, self.examples = spec, algorithm, examples
        self.new_model, self.device = new_model, device
        self.corpus, parts = corpus, corpus.partition(spec.seed, spec.partitioning)
        self.sources = spec.split.sources(corpus.domains)
        self.pools = [np.flatnonzero(parts.train & corpus.within([name])) for name in self.sources]
        self.scoring = Scoring(corpus, parts, spec.split)
        # Adam's moments for idle units decay into denormal numbers, which are very slow.
        torch.set_flush_denormal(True)

    def run(self, resume: ResumeFile | None = None) -> tuple[NetworkRun, Arrays]:
        """`resume` serves a sweep of one trial."""
        spec, corpus = self.spec, self.corpus
        where = f"without {listed(spec.split.held_out)}" if spec.split.test else "on every domain"
        what = f"Training {spec.algorithm.name} {where}"
        with progress(what, len(spec.trials) * spec.steps, "steps") as bar:
            histories = self._search(resume, bar)
        sizes = {name: len(pool) for name, pool in zip(self.sources, self.pools, strict=True)}
        trials = [history.summary() for history in histories]
        arrays = self.scoring.arrays()
        for history in histories:
            arrays |= history.arrays()
        run = NetworkRun(spec, corpus.classes, corpus.domains, sizes, self.device.type, trials)
        for finalist, probabilities in self._finalists(histories) if spec.has_finalists else ():
            run = replace(run, finalists=[*run.finalists, finalist])
            arrays[finalist.array] = probabilities
        run = flagged(run, arrays)
        for trial in (trial for trial in run.trials if trial.flags):
            print(f"Trial {trial.trial} is flagged: {listed(trial.flags).replace('_', ' ')}")
        return run, arrays

    def _finalists(
        self, histories: Sequence[History]
    ) -> Iterator[tuple[Configuration, NDArray[Any]]]:
        entrants = [(history, scores.step) for history in histories for scores in history.entrants]
        validations = [metrics for history in histories for metrics in history.validations]
        for index in best_by_any(validations):
            history, step = entrants[index]
            probabilities = history.probabilities[step].numpy()
            test = self.scoring.test_metrics(probabilities)
            finalist = Configuration(history.trial, step, validations[index], test)
            yield replace(finalist, random_temperature=history.temperatures[step]), probabilities

    def _search(self, resume: ResumeFile | None, bar: Any) -> list[History]:
        """Trains in rounds, after each of which weak trials stop. A full search is one round."""
        spec, histories, start = self.spec, list[History](), 0
        going_on: dict[Trial, History] = {}

        def begin(number: int) -> Trial:
            trial = self.trial(number)
            histories.append(going_on.setdefault(trial, History.begin(number, trial, spec)))
            return trial

        trials: Iterable[Trial] = map(begin, spec.trials)
        for last in [*(cuts(spec.steps, spec.interval) if spec.halving else ()), spec.steps - 1]:
            for group in groups(trials):
                own = {trial: going_on[trial] for trial in group}
                self._train(own, range(start, last + 1), resume, bar)
                for trial in group if last == spec.steps - 1 else ():
                    del going_on[trial]  # With its memory.
            trials, start = self._survivors(going_on, last), last + 1
            bar.update((len(going_on) - len(trials)) * (spec.steps - start))
            going_on = {trial: going_on[trial] for trial in trials}
        return histories

    def _survivors(self, trials: dict[Trial, History], step: int) -> list[Trial]:
        # One whose penalty is yet to show has not been tried.
        untried = range(step - self.spec.interval + 1, self.spec.steps)
        spared = [trial for trial in trials if trial.hp.get("anneal_steps") in untried]
        kept = survivors(
            {trial: history.halving_score for trial, history in trials.items()}, spared
        )
        for trial in (each for each in trials if each not in kept):
            print(f"Trial {trials[trial].trial} stops after step {step}, among the weaker ones")
        return kept

    def _train(
        self, group: dict[Trial, History], steps: range, resume: ResumeFile | None, bar: Any
    ) -> None:
        interval, (first, history) = self.spec.interval, next(iter(group.items()))
        if resume:
            steps = range(resume.restore(first, history), steps.stop)
            bar.update(steps.start)
        with first.own_generators():
            for step, losses in train(list(group), steps, interval, may_replay=True):
                bar.update(len(group))
                if step % interval and step != self.spec.steps - 1:
                    continue
                for (trial, own), loss in zip(group.items(), losses.tolist(), strict=True):
                    with trial.evaluating(partial(self._validation, trial, step)):
                        own.record(step, loss, trial.logits(self.scoring.rows), trial, self.scoring)
                if resume:
                    resume.save(first, history)

    def _validation(self, trial: Trial, step: int) -> Validation:
        return self.scoring.validation(step, trial.logits(self.scoring.rows[self.scoring.selects]))

    def trial(self, number: int) -> Trial:
        spec, batching = self.spec, self.spec.batching
        space = {**SPACES[spec.space], **self.algorithm.search}
        hp = draw_hyperparameters(space, spec.search, spec.seed, number, spec.step_scale)
        available = [len(pool) for pool in self.pools]
        anchor = [batching.anchor[name] for name in self.sources] if batching.anchor else available
        # Not of the algorithm: all start from the same weights and see the same batches.
        seed = seed_from("trial", spec.seed, number, spec.split.held_out)
        seed_generators(seed)
        return Trial(
            self.algorithm,
            hp,
            self.new_model().to(self.device),
            self.examples,
            self._sampler(int(hp["batch_size"])),
            torch.tensor(anchor, dtype=torch.float64),
            seed,
            by_class=batching.by_class,
        )

    def _sampler(self, batch_size: int) -> Sampler:
        batching = self.spec.batching
        sizes = [batch_size] * (batching.domains or len(self.pools))
        at_least = batching.at_least if batching.kind == "proportional" else None
        if batching.domains:
            return SubsetSampler(self.pools, sizes, at_least)
        if at_least:
            sizes = proportional_sizes(list(map(len, self.pools)), sum(sizes), at_least)
        return Sampler(self.pools, sizes)
