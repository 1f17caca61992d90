"""A sweep, which trains the trials of one algorithm on one split and with one seed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dgflow.core.digest import seed_from
from dgflow.core.gpu_memory import within_gpu_memory
from dgflow.core.names import join_names
from dgflow.core.progress import progress
from dgflow.core.store import Arrays
from dgflow.data.dataset import Dataset
from dgflow.evaluation.selection import select_by_each
from dgflow.experiments.run import Configuration
from dgflow.experiments.unit import MethodId
from dgflow.networks import forward
from dgflow.networks.averaging import average_trials
from dgflow.networks.flags import flag_trials
from dgflow.networks.history import History, keeps_every_checkpoint
from dgflow.networks.jobs import FineTune, NetworkRun, Training
from dgflow.networks.resume import ResumeFile
from dgflow.networks.rounds import Rounds
from dgflow.networks.scoring import Scoring
from dgflow.networks.targets import Amounts, fit_target
from dgflow.training.algorithm import Algorithm
from dgflow.training.algorithms.diwa import fit_probe
from dgflow.training.examples import Examples, Sources
from dgflow.training.network import Classifier
from dgflow.training.sampling import Sampler, SubsetSampler, proportional_sizes
from dgflow.training.search import Hyperparameters, draw_hyperparameters
from dgflow.training.state import seed_generators
from dgflow.training.trial import Trial
from dgflow.training.trial_info import TrialInfo


class Sweep:
    """Trains the trials that a spec asks for, and turns their histories into a run.

    Parameters
    ----------
    spec : Training
    algorithm : Algorithm
    dataset : Dataset
        The labels and domains of the examples.
    examples : Examples
        Their features or images. `train` replaces their labels with those that the network learns.
    new_model : callable
        Returns an untrained network.
    device : torch.device
    """

    def __init__(
        self,
        spec: Training,
        algorithm: Algorithm,
        dataset: Dataset,
        examples: Examples,
        new_model: Callable[[], Classifier],
        device: torch.device,
    ) -> None:
        self.spec = spec
        self.algorithm = algorithm
        self.dataset = dataset
        self.examples = examples
        self.new_model = new_model
        self.device = device
        partition = dataset.partition(spec.seed, spec.partitioning, spec.split)
        can_train = partition.train
        if spec.split.forward:
            can_train, partition = forward.hold_back_latest_source(dataset, partition, spec)
        train_only = spec.partitioning.train_only
        # A source that holds only copies of held-out examples has nothing to train on.
        self.sources = [
            name
            for name in spec.split.sources(dataset.domains)
            if name not in train_only and can_train[dataset.within([name])].any()
        ]
        self.training_rows = [
            np.flatnonzero(can_train & dataset.within([name])) for name in self.sources
        ]
        # As a source of its own, a tiny domain would repeat its few examples in every batch. They
        # join the largest source instead, where an example has the least weight.
        largest = np.argmax([len(rows) for rows in self.training_rows])
        extra_rows = np.flatnonzero(can_train & dataset.within(train_only))
        self.training_rows[largest] = np.concatenate([self.training_rows[largest], extra_rows])
        target = fit_target(dataset, np.concatenate(self.training_rows))
        self.scoring = Scoring(dataset, partition, spec.split, target)
        # Adam's moments for idle units decay into denormal numbers, which are very slow.
        torch.set_flush_denormal(True)

    def run(
        self, resume: ResumeFile, shrink_trial: Callable[[], bool] = lambda: False
    ) -> tuple[NetworkRun, Arrays]:
        """Train every trial, and return the run and its arrays. See `Rounds` for the arguments."""
        spec = self.spec
        where = (
            f"without {join_names(spec.split.held_out)}" if spec.split.test else "on every domain"
        )
        histories = self.train(f"Training {spec.algorithm.name} {where}", resume, shrink_trial)
        if spec.averages_trials:
            failure = "the GPU has too little memory to score the average of the trials."
            histories.append(
                within_gpu_memory(lambda: self._average(histories), failure, shrink_trial)
            )
        if spec.split.forward and not forward.needs_validation_to_train(spec, self.algorithm):
            self._train_again_on_all_sources(histories, resume, shrink_trial)

        arrays = self.scoring.arrays(with_validation_sample=spec.keeps_outputs)
        for history in histories:
            arrays |= history.arrays()
        configurations: list[Configuration] = []
        if spec.keeps_outputs:
            configurations, outputs = self._kept_configurations(histories)
            arrays |= outputs
        run = flag_trials(self._describe_run(histories, configurations), arrays)
        for trial in run.trials:
            if trial.flags:
                print(
                    f"Trial {trial.trial} is flagged: {join_names(trial.flags).replace('_', ' ')}"
                )
        return run, arrays

    def train(
        self, description: str, resume: ResumeFile, shrink_trial: Callable[[], bool]
    ) -> list[History]:
        """Train every trial while a progress bar is shown, and return the trials' histories."""
        # Each stage of a forward split standardises a numeric label on its own training rows.
        self.examples.labels = torch.from_numpy(self.scoring.target.encode(self.dataset.label))
        with progress(description, len(self.spec.trials) * self.spec.steps, "steps") as bar:
            return Rounds(self, resume, bar, shrink_trial).train()

    def hyperparameters(self, number: int) -> Hyperparameters:
        """Draw a trial's hyperparameters. The same number always gives the same ones."""
        spec = self.spec
        space = {**spec.common_space, **self.algorithm.search}
        return draw_hyperparameters(space, spec.search, spec.seed, number, spec.step_scale)

    def trial(self, number: int) -> Trial:
        """Set up a trial's network and its batches."""
        spec = self.spec
        hp = self.hyperparameters(number)
        if spec.batching.anchor:
            anchor = [spec.batching.anchor[name] for name in self.sources]
        else:
            anchor = [len(rows) for rows in self.training_rows]
        seed = self._seed(number)
        if spec.averages_trials:
            model = self._shared_start()
            seed_generators(seed)
        else:
            model = self._new_model(seed)
        info = TrialInfo(
            seed=spec.seed,
            number=number,
            source_domains=tuple(self.sources),
            validation_domains=spec.split.validation,
            test_domains=spec.split.test,
        )
        return Trial(
            self.algorithm,
            hp,
            model,
            self.examples,
            self._sampler(int(hp["batch_size"])),
            torch.tensor(anchor, dtype=torch.float64),
            seed,
            by_class=spec.batching.by_class,
            info=info,
        )

    def _seed(self, number: int) -> int:
        # The seed leaves out the algorithm, so that all algorithms start from the same weights
        # and see the same batches.
        return seed_from("trial", self.spec.seed, number, self.spec.split.held_out)

    def _new_model(self, seed: int) -> Classifier:
        seed_generators(seed)
        return self.new_model().to(self.device)

    def _shared_start(self) -> Classifier:
        """Return the network that each trial starts as, if the trials are to be averaged."""
        if not isinstance(self.spec, FineTune):
            return self._new_model(self._seed(0))
        fitted_head = self._fitted_head
        model = self._new_model(self._seed(0))
        model.head.load_state_dict(fitted_head)
        return model

    @cached_property
    def _fitted_head(self) -> dict[str, torch.Tensor]:
        """The weights of a head that is fitted to the pretrained backbone's frozen features."""
        model = self._new_model(self._seed(0))
        sources = Sources(self.examples, self.training_rows, self.scoring.target.n_outputs)
        fit_probe(model, sources, self.hyperparameters(0))
        return model.head.state_dict()

    def _average(self, histories: Sequence[History]) -> History:
        model = self._new_model(self._seed(0))
        return average_trials(histories, model, self.examples, self.scoring)

    def _train_again_on_all_sources(
        self, histories: Sequence[History], resume: ResumeFile, shrink_trial: Callable[[], bool]
    ) -> None:
        """Run a forward split's second stage, and put its networks in place of the first's."""
        selectable = self._configurations_to_keep(histories)
        spec, resume = forward.second_stage(self.spec, selectable, resume)
        sweep = Sweep(
            spec, self.algorithm, self.dataset, self.examples, self.new_model, self.device
        )
        description = f"Training {spec.algorithm.name} again with the latest domain"
        print(description)
        retrained = sweep.train(description, resume, shrink_trial)
        forward.adopt_second_stage(histories, retrained)
        resume.path.unlink(missing_ok=True)

    def _sampler(self, batch_size: int) -> Sampler:
        batching = self.spec.batching
        n_domains = min(batching.domains or len(self.sources), len(self.sources))
        sizes = [batch_size] * n_domains
        at_least = batching.at_least if batching.kind == "proportional" else None
        if batching.domains:
            return SubsetSampler(self.training_rows, sizes, at_least)
        if at_least:
            domain_sizes = [len(rows) for rows in self.training_rows]
            sizes = proportional_sizes(domain_sizes, sum(sizes), at_least)
        return Sampler(self.training_rows, sizes)

    def _configurations_to_keep(self, histories: Sequence[History]) -> list[Configuration]:
        """Return every checkpoint if the run can keep them all, or else those that are selected."""
        candidates = [c for history in histories for c in history.configurations()]
        if keeps_every_checkpoint(self.spec, self.scoring):
            return candidates
        history_of_trial = {history.trial: history for history in histories}
        validations = [history_of_trial[c.trial].selection_values(c) for c in candidates]
        return [candidates[index] for index in select_by_each(validations)]

    def _kept_configurations(
        self, histories: Sequence[History]
    ) -> tuple[list[Configuration], dict[str, NDArray[Any]]]:
        """Return the checkpoints that the run keeps, with test metrics, and their outputs."""
        history_of_trial = {history.trial: history for history in histories}
        configurations = []
        arrays = {}
        for configuration in self._configurations_to_keep(histories):
            history = history_of_trial[configuration.trial]
            probabilities = history.probabilities[configuration.setting].numpy()
            test = self.scoring.test_values(probabilities, configuration.in_domain_temperature)
            configurations.append(replace(configuration, test=test))
            arrays[configuration.test_array] = probabilities
            if configuration.has_validation_outputs:
                validation = history.validation_probabilities[configuration.setting]
                arrays[configuration.validation_array] = validation.numpy()
        return configurations, arrays

    def _validation_rule(self) -> str:
        if self.spec.split.forward:
            return "latest_domain"
        return "validation_domains" if self.spec.split.validation else "training_domain"

    def _describe_run(
        self, histories: Sequence[History], configurations: list[Configuration]
    ) -> NetworkRun:
        spec = self.spec
        selectable = [history for history in histories if not history.is_to_be_averaged]
        n_checkpoints = sum(len(history.competing) for history in selectable)
        train_sizes = [len(rows) for rows in self.training_rows]
        target = self.scoring.target
        return NetworkRun(
            method=MethodId(spec.METHOD_KIND, spec.algorithm.name),
            split=spec.split,
            seed=spec.seed,
            classes=self.dataset.classes,
            domains=self.dataset.domains,
            rule=self._validation_rule(),
            trials=tuple(history.summary() for history in histories),
            configurations=configurations,
            has_all_configurations=len(configurations) == n_checkpoints,
            n_tried=len(spec.trials),
            setting_name="step",
            stopped_weak_trials=spec.halving,
            class_counts=self.scoring.class_counts,
            notes=forward.describe_missing_stage(spec, self.algorithm),
            settings=spec,
            train_sizes=dict(zip(self.sources, train_sizes, strict=True)),
            device=self.device.type,
            amounts=target if isinstance(target, Amounts) else None,
            logged_terms=[terms for history in histories for terms in history.logged_terms()],
        )
