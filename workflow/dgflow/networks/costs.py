"""What training takes, in nominal seconds and megabytes. `dgflow estimate` scales the seconds."""

from dataclasses import dataclass, field

from dgflow.jobs.job import SECONDS_AN_IMAGE, Cost
from dgflow.networks.jobs import MOST_VALUES_ON_A_SHARED_GPU, FineTune, TrainHeads, Training
from dgflow.training.halving import share_of_steps
from dgflow.training.search import SPACES, draw_hyperparameters

# In seconds: the fixed part of a trial's step, Adam's for a weight, and a weight's for a row.
A_STEP, A_WEIGHT, A_PRODUCT = 1e-3, 2e-9, 6e-11
BACKBONE_MB = 100


@dataclass
class TrainingCosts:
    sizes: dict[str, int]
    """Of the domains."""
    width: int
    classes: int
    _batch_sizes: dict[str, float] = field(default_factory=dict)

    def of(self, spec: Training) -> Cost:
        examples, trials = sum(self.sizes.values()), len(spec.trials)
        batches = spec.steps * trials * (1 + self._domains_a_batch(spec))
        scored, checkpoints = self._scored(spec), trials * (2 + spec.steps // spec.interval)
        disk_mb = 6e-6 * scored * checkpoints + 12e-6 * scored * self.classes * spec.has_finalists
        copies = {"none": 0, "best": 2 * trials, "all": checkpoints}[spec.keep_weights]
        if isinstance(spec, FineTune):
            memory = 12_000 + 4000 * self._domains_a_batch(spec) + 0.2 * examples
            images = 3 * spec.steps * self.rows_a_step(spec) + checkpoints * scored
            used = {
                "seconds": 5 + SECONDS_AN_IMAGE * images,
                "disk_mb": disk_mb + BACKBONE_MB * copies,
            }
            return Cost(memory, 60 + batches / 6, 60 + batches / 100, False, **used)
        assert isinstance(spec, TrainHeads)
        weights, values = self.width * spec.hidden_units, examples * self.width
        minutes = 20 + (20 if spec.space == "small" else 1) * batches / 10_000
        scoring = 0.005 + scored * (A_PRODUCT / 2 * weights + 5e-6 * spec.has_finalists)
        share = share_of_steps(spec.steps, spec.interval) if spec.halving else 1
        seconds = (
            1 + 2e-8 * values + share * (spec.steps * self.a_step(spec) + checkpoints * scoring)
        )
        is_small = values <= MOST_VALUES_ON_A_SHARED_GPU
        disk_mb = share * disk_mb + 4e-6 * weights * copies
        return Cost(4000 + 16e-6 * values, minutes, minutes, is_small, seconds, disk_mb)

    def a_step(self, spec: TrainHeads) -> float:
        """Of all its trials."""
        weights = self.width * spec.hidden_units
        return len(spec.trials) * (
            A_STEP + A_WEIGHT * weights
        ) + A_PRODUCT * weights * self.rows_a_step(spec)

    def rows_a_step(self, spec: Training) -> float:
        space = {"batch_size": SPACES[spec.space]["batch_size"]}
        # Thousands of jobs share a few searches.
        search = repr((spec.space, spec.search.get("batch_size"), spec.seed, spec.trials))
        if search not in self._batch_sizes:
            drawn = (draw_hyperparameters(space, spec.search, spec.seed, n) for n in spec.trials)
            self._batch_sizes[search] = sum(each["batch_size"] for each in drawn)
        return self._batch_sizes[search] * self._domains_a_batch(spec)

    def _domains_a_batch(self, spec: Training) -> int:
        return spec.batching.domains or len(spec.split.sources(list(self.sizes)))

    def _scored(self, spec: Training) -> float:
        held_out = sum(self.sizes[name] for name in spec.split.held_out)
        return held_out + spec.partitioning.test_fraction * (sum(self.sizes.values()) - held_out)
