"""Train a sweep's trials group by group, in a way that can stop and continue after any step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, Protocol

from dgflow.core.gpu_memory import within_gpu_memory
from dgflow.jobs.resuming import SaveTimer
from dgflow.networks.history import History
from dgflow.networks.jobs import FineTune, Training
from dgflow.networks.resume import ResumeFile, SavedTrial
from dgflow.networks.scoring import Scoring
from dgflow.training.algorithm import Algorithm
from dgflow.training.determinism import restoring_deterministic_mode
from dgflow.training.halving import cuts, survivors
from dgflow.training.hooks import Validation
from dgflow.training.loop import MAX_TRIALS_PER_STACK, group_trials, train
from dgflow.training.search import Hyperparameters
from dgflow.training.state import copy_to_cpu
from dgflow.training.trial import Trial


class TrialSource(Protocol):
    """The parts of a `Sweep` that training needs."""

    spec: Training
    algorithm: Algorithm
    scoring: Scoring

    def hyperparameters(self, number: int) -> Hyperparameters: ...

    def trial(self, number: int) -> Trial: ...


class Rounds:
    """Trains in rounds, after each of which weak trials stop. Without halving there is one round.

    A trial is set up only in its turn, so that few networks are in memory at once. Between its
    turns, `Progress` holds a copy of it. That copy is also what an interrupted job continues from.

    A step that runs out of GPU memory may have changed some tensors and not others. The trials are
    then thrown away, and training continues from their copies in a way that needs less memory.

    Parameters
    ----------
    sweep : Sweep
        Sets up the trials and scores them.
    resume : ResumeFile
        The file in which progress is saved, and from which it is loaded if it exists.
    bar : tqdm
        Counts the steps of all trials.
    shrink_trial : callable
        Makes the trials that are set up from now on need less memory, and returns whether it could.
    """

    def __init__(
        self, sweep: TrialSource, resume: ResumeFile, bar: Any, shrink_trial: Callable[[], bool]
    ) -> None:
        self._sweep = sweep
        self._spec = sweep.spec
        self._resume = resume
        self._bar = bar
        self._shrink_trial = shrink_trial
        self._timer = SaveTimer()
        self._progress = resume.load(sweep.spec, sweep.scoring.target)
        # These are the trials that are set up, by their numbers.
        self._trials: dict[int, Trial] = {}
        self._max_trials_at_once = MAX_TRIALS_PER_STACK

    def train(self) -> list[History]:
        """Train whatever is left of every trial, and return their histories."""
        failure = (
            "the GPU has too little memory for one trial, even when it is trained by itself. "
            "Lower `batch_size` under `search`, or use a smaller network or a larger GPU."
        )
        within_gpu_memory(self._train_remaining_rounds, failure, self._use_less_memory)
        return [self._progress.trials[number].history for number in self._spec.trials]

    def _use_less_memory(self) -> bool:
        """Throw away the trials that ran out of memory, and return whether the next need less."""
        n_trials = len(self._trials)
        self._trials.clear()
        if self._max_trials_at_once == 1 or len(self._spec.trials) == 1:
            return self._shrink_trial()
        self._max_trials_at_once = max(1, min(n_trials, self._max_trials_at_once) // 2)
        print(
            f"Out of GPU memory; going on with {self._max_trials_at_once} of the trials at a time"
        )
        return True

    @restoring_deterministic_mode()
    def _train_remaining_rounds(self) -> None:
        spec = self._spec
        progress = self._progress
        last_steps = cuts(spec.steps, spec.interval) if spec.halving else []
        for last_step in last_steps[progress.finished_rounds :]:
            self._train_round(last_step + 1)
            self._stop_weak_trials(last_step)
            progress.finished_rounds += 1
        self._train_round(spec.steps)

    def _train_round(self, stop: int) -> None:
        """Train every trial that is still running up to the step before `stop`."""
        steps_done = sum(saved.next_step for saved in self._progress.trials.values())
        self._bar.update(steps_done - self._bar.n)
        for first_step, numbers in self._trials_by_next_step():
            if first_step >= stop:
                continue
            trials = (self._set_up(number) for number in numbers)
            for group in group_trials(trials, min(len(numbers), self._max_trials_at_once)):
                self._train_group(group, range(first_step, stop))
                group.clear()  # This frees its networks before the next ones are set up.

    def _trials_by_next_step(self) -> Iterator[tuple[int, list[int]]]:
        """Yield the numbers of trials that may share a stack, with the step that they are at."""
        numbers = list(self._spec.trials)
        if self._sweep.algorithm.stackable:
            # A stack pads every batch to its largest, so similar batches belong together.
            numbers.sort(key=lambda number: -self._sweep.hyperparameters(number)["batch_size"])
        # Stacks are formed within fixed slices of this list. A resumed job thus forms the same
        # stacks as an undisturbed one, and has the same floating-point errors.
        for start in range(0, len(numbers), MAX_TRIALS_PER_STACK):
            part = numbers[start : start + MAX_TRIALS_PER_STACK]
            part.sort(key=self._progress.next_step, reverse=True)
            by_step = groupby(part, key=self._progress.next_step)
            yield from [(step, list(at_step)) for step, at_step in by_step]

    def _set_up(self, number: int) -> Trial:
        """Return a trial as it was when it last trained."""
        if number not in self._trials:
            trial = self._sweep.trial(number)
            saved = self._progress.trials.get(number)
            if saved and saved.snapshot:
                # The trial takes over the tensors that it is given, so it gets a copy.
                trial.restore(copy_to_cpu(saved.snapshot))
            self._trials[number] = trial
        return self._trials[number]

    def _train_group(self, group: Sequence[Trial], steps: range) -> None:
        """Train one group of trials together for these steps, and record each checkpoint."""
        spec = self._spec
        number_of = {trial: number for number, trial in self._trials.items()}
        histories = {trial: self._history(number_of[trial], trial) for trial in group}
        with group[0].using_trial_generators():
            for step, losses in train(group, steps, spec.interval, may_replay=True):
                self._bar.update(len(group))
                is_checkpoint = step % spec.interval == 0 or step == spec.steps - 1
                if is_checkpoint:
                    for trial, loss in zip(group, losses.tolist(), strict=True):
                        self._score(trial, histories[trial], step, loss)

                must_save = self._timer.is_due() or (is_checkpoint and self._saves_checkpoint(step))
                if must_save or step == steps[-1]:
                    for trial in group:
                        self._note_progress(trial, histories[trial], step + 1)
                if must_save:
                    self._resume.save(self._progress)
                    self._timer.restart()

        for trial in group:
            # Keeping an unstackable trial saves the time that its `before_training` takes.
            is_worth_keeping = not trial.can_be_stacked and steps.stop < spec.steps
            if not is_worth_keeping or len(self._trials) >= self._max_trials_at_once:
                del self._trials[number_of[trial]]

    def _saves_checkpoint(self, step: int) -> bool:
        """Return whether progress is saved at this checkpoint, even if no save is due."""
        spec = self._spec
        if not isinstance(spec, FineTune):
            return False
        # A job that averages holds the weights of all its trials, which take long to write.
        return not spec.averages_trials or step == spec.steps - 1

    def _history(self, number: int, trial: Trial) -> History:
        """Return a history that the trial can add to, without changing the saved one."""
        if number in self._progress.trials:
            return self._progress.trials[number].history.copy()
        return History.begin(number, trial, self._spec, self._sweep.scoring.target)

    def _score(self, trial: Trial, history: History, step: int, loss: float) -> None:
        scoring = self._sweep.scoring
        with trial.evaluating(partial(self._validation, trial, step)):
            history.record(step, loss, trial.logits(scoring.rows), trial.model, scoring)
        if terms := trial.logged_terms():
            history.terms[step] = terms

    def _validation(self, trial: Trial, step: int) -> Validation:
        scoring = self._sweep.scoring
        return scoring.validation(step, trial.logits(scoring.rows[scoring.is_validation]))

    def _note_progress(self, trial: Trial, history: History, next_step: int) -> None:
        is_finished = next_step == self._spec.steps
        snapshot = None if is_finished else copy_to_cpu(trial.snapshot())
        self._progress.trials[history.trial] = SavedTrial(next_step, history.copy(), snapshot)

    def _stop_weak_trials(self, step: int) -> None:
        """Stop the weaker half of the trials that are still running."""
        spec = self._spec
        saved = self._progress.trials
        running = [number for number in spec.trials if saved[number].next_step < spec.steps]
        # Some algorithms switch their penalty on partway through training. Such a trial is not
        # stopped until its penalty has been on for one interval.
        too_recent = range(step - spec.interval + 1, spec.steps)
        spared = [
            number
            for number in running
            if saved[number].history.hyperparameters.get("anneal_steps") in too_recent
        ]
        scores = {number: saved[number].history.halving_score for number in running}
        kept = survivors(scores, spared)
        for number in running:
            if number not in kept:
                saved[number] = replace(saved[number], next_step=spec.steps, snapshot=None)
                self._trials.pop(number, None)
                print(f"Trial {number} stops after step {step}, because others score better")
