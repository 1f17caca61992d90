"""Plans the jobs that train one experiment unit's networks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Any, NamedTuple

from dgflow.core.errors import config_error
from dgflow.core.names import join_names, slug
from dgflow.data.splits import Split
from dgflow.data.survey import Survey
from dgflow.evaluation.tasks import Regression
from dgflow.experiments.plan import RunPlan, UnitPlan
from dgflow.experiments.unit import MethodSpec
from dgflow.jobs.job import Job, check_job_limit
from dgflow.networks.algorithms import Algorithms, AlgorithmSpec, entries_for
from dgflow.networks.attention import describe_lack_of_attention, is_known_to_lack_attention
from dgflow.networks.costs import TrainingCosts
from dgflow.networks.jobs import Batching, FineTune, TrainHeads, Training
from dgflow.networks.settings import PAPER_STEPS, NetworkExperiment
from dgflow.training.search import Override

PAPER_SEEDS = 3
PAPER_INTERVALS = {"small": 100, "other": 300, "head": 300, "lora": 300}
"""The steps between checkpoints in a run of the papers' length, by search space."""


class TrainingMethod(NamedTuple):
    """An algorithm together with the batches that it is trained on."""

    algorithm: AlgorithmSpec
    batching: Batching


class TrainingPlanner:
    """Turns an experiment's settings into the specs and costs of its training jobs.

    Parameters
    ----------
    unit : UnitPlan
    finetune : bool
        Whether whole backbones are trained, rather than heads on frozen features.
    space : str
        Which of `search.SPACES` to search. Raw pixels always take "small", and LoRA "lora".
    """

    def __init__(
        self, unit: UnitPlan[NetworkExperiment], finetune: bool, space: str = "other"
    ) -> None:
        experiment = unit.experiment
        dataset = unit.names.dataset
        backbone = unit.names.backbone
        if finetune and not unit.inputs.weights(backbone):
            message = f"the backbone '{backbone}' has no weights to fine-tune."
            raise config_error(f"{unit.config_path}.finetune", message)

        self.unit = unit
        self.finetune = finetune
        self.algorithms = Algorithms(unit.user_files)
        self.overrides = self.algorithms.overrides(f"{unit.config_path}.search", experiment.search)
        self.encoding = unit.inputs.encoding(dataset, backbone)
        self.space = "small" if self.encoding.shape else space
        can_finetune = finetune and not unit.inputs.is_joined(backbone)
        if can_finetune and experiment.tune != "all":
            self._require_attention()
        if finetune and experiment.tune == "lora":
            self.space = "lora"
        self.step_scale = min(1, experiment.steps / PAPER_STEPS)
        # The papers' heads stay in float32, unless their own experiment says otherwise.
        is_papers_head = not finetune and space != "head"
        default_precision = "float32" if is_papers_head else unit.inputs.precision
        self.precision = experiment.precision or default_precision
        contents = unit.inputs.contents(dataset)
        n_features = unit.inputs.width(dataset, backbone)
        image_seconds = unit.inputs.seconds_per_image(backbone) if can_finetune else 0
        self.costs = TrainingCosts(contents.sizes, n_features, contents.classes, image_seconds)

    def find_algorithms(self, setting: str, names: Sequence[str]) -> list[AlgorithmSpec]:
        """Return the algorithms that a setting names, sorted by name, or raise a config error."""
        key = f"{self.unit.config_path}.{setting}"
        algorithms = {self.algorithms.find(key, name) for name in names}
        files = [file for algorithm in algorithms for file in algorithm.parts]
        for file in sorted(files, key=lambda file: file.rank):
            if file.declares("FINETUNE_ONLY") and not self.finetune:
                message = (
                    f"{file.name} works only when a backbone is fine-tuned. "
                    "Set `finetune: true`, or remove it."
                )
                raise config_error(key, message)
            if file.warning:
                self.unit.warnings.append(file.warning)
        return sorted(algorithms, key=lambda algorithm: algorithm.name)

    def search(self, algorithm: AlgorithmSpec) -> dict[str, Override]:
        """Return the config's `search` for an algorithm. More specific entries win."""
        return entries_for(algorithm.prefixes, self.overrides)

    def skip_reason(self, algorithm: AlgorithmSpec) -> str | None:
        """Return why an algorithm cannot learn the unit's task, or None if it can."""
        if algorithm.needs_classes and isinstance(self.unit.task, Regression):
            return "needs classes, which a regression does not have"
        return None

    def start_paper_study(self, methods: Sequence[TrainingMethod]) -> Iterator[tuple[Split, int]]:
        """Make these the unit's methods, and return each of the papers' splits with each seed."""
        unit = self.unit
        experiment = unit.experiment
        default_trials = type(experiment).model_fields["trials"].default
        for algorithm, _ in methods:
            if algorithm.averages_trials:
                raise config_error(
                    unit.config_path,
                    f"{algorithm.name} averages its trials, and the study `{experiment.study}` "
                    "reports each trial by itself. Run it in the study `compare`.",
                )
        unit.note_reduction("seeds", len(experiment.seeds), PAPER_SEEDS)
        unit.note_reduction("steps", experiment.steps, PAPER_STEPS)
        trial_counts = []
        for algorithm, _ in methods:
            search = self.search(algorithm)
            trial_counts.append(count_trials(experiment.trials, search))
            note_extra_trials(unit, algorithm.name, search)
        unit.note_reduction("trials", min(trial_counts), default_trials)

        has_one_source = len(unit.domains) == 2
        for algorithm, batching in methods:
            lacks_sources = has_one_source and algorithm.compares_domains
            unit.methods.append(
                MethodSpec(algorithm.name, batching.kind, algorithm.rank, lacks_sources)
            )
        unit.methods.sort(key=lambda method: method.rank)

        splits = [Split((domain,)) for domain in unit.held_out]
        if "leave_one_domain_out" in experiment.selection:
            # Each pair is held out once, since its run serves both of its domains.
            for pair in combinations(unit.domains, 2):
                if any(domain in unit.held_out for domain in pair):
                    splits.append(Split(pair))
        jobs_per_split = sum(trial_counts) if self.finetune else len(methods)
        check_job_limit(len(splits) * len(experiment.seeds) * jobs_per_split)
        return product(splits, experiment.seeds)

    def training(
        self,
        method: TrainingMethod,
        split: Split,
        seed: int,
        keep_weights: bool = False,
        search: dict[str, Override] | None = None,
    ) -> Training:
        """Return the spec of all trials of a method, on one split and with one seed.

        `search` defaults to the entries of the config's `search` that apply to the method.
        """
        experiment = self.unit.experiment
        algorithm = method.algorithm
        if search is None:
            search = self.search(algorithm)
        paper_interval = algorithm.interval or PAPER_INTERVALS[self.space]
        default_interval = max(1, round(paper_interval * self.step_scale))
        keeps_best = (keep_weights or experiment.keep_weights) and len(split.test) == 1
        return Training(
            algorithm=algorithm.source,
            batching=self._batching(method, split),
            search=search,
            split=split,
            partitioning=self.unit.partitioning_of_sources(split),
            seed=seed,
            trials=tuple(range(count_trials(experiment.trials, search))),
            space=self.space,
            steps=experiment.steps,
            interval=experiment.checkpoint_interval or default_interval,
            step_scale=self.step_scale,
            keep_weights="best" if keeps_best else "none",
            selects_last=algorithm.declares("SELECTS_LAST"),
            averages_trials=algorithm.averages_trials,
        )

    def plan_runs(self, training: Training, normalise: str = "none") -> list[RunPlan]:
        """Return one job for all trials, or for a backbone one for each unless it averages them."""
        unit = self.unit
        unit.traits.add("networks")
        specs: list[Training]
        if self.finetune:
            all_trials = FineTune(
                **vars(training), encoding=self.encoding, tune=unit.experiment.tune
            )
            if training.averages_trials:
                specs = [all_trials]
            else:
                specs = [replace(all_trials, trials=(trial,)) for trial in training.trials]
            inputs = unit.image_inputs(training.split)
        else:
            unit.traits.add("frozen features")
            hidden_units = unit.experiment.hidden_units
            specs = [TrainHeads(**vars(training), hidden_units=hidden_units, normalise=normalise)]
            inputs = unit.feature_inputs(training.split)
        return [
            RunPlan(spec, inputs, self.costs.of(spec), training_wildcards(spec), self.precision)
            for spec in specs
        ]

    def add(self, training: Training) -> list[Job]:
        """Add the jobs of a training in one of the papers' studies, and return them."""
        unit = self.unit
        survey = unit.inputs.contents(unit.names.dataset).survey
        normalise = normalise_as_in_papers(survey)
        if isinstance(unit.task, Regression) and survey.width:
            # The papers have no regression, so its table is scaled as it is in a comparison.
            normalise = "auto"
        runs = self.plan_runs(training, normalise)
        return [unit.add_planned_run(run) for run in runs]

    def _require_attention(self) -> None:
        """Raise a config error if the backbone is known to have no attention layers to tune."""
        unit = self.unit
        name = unit.names.backbone
        entry = unit.inputs.backbones[name]
        if is_known_to_lack_attention(self.encoding, entry.runtime().path, entry.revision):
            message = describe_lack_of_attention(name, unit.experiment.tune)
            raise config_error(f"{unit.config_path}.tune", message)

    def _batching(self, method: TrainingMethod, split: Split) -> Batching:
        """Return the batching without what the algorithm ignores, to keep that out of the key."""
        algorithm, batching = method
        anchor = {}
        if not algorithm.ignores("anchor"):
            anchor = self.unit.for_this_dataset(batching.anchor, without=split.test)
        by_class = batching.by_class and not algorithm.ignores("group_by")
        domains_per_batch = self.unit.experiment.domains_per_batch
        if domains_per_batch and domains_per_batch >= len(split.sources(self.unit.domains)):
            domains_per_batch = None
        return replace(batching, anchor=anchor, by_class=by_class, domains=domains_per_batch)


def count_trials(trials: int, search: Mapping[str, Override]) -> int:
    """Return the setting `trials`, or more if a list in a method's `search` is longer.

    The trials take a list's values in turn, so every value needs a trial of its own.
    """
    list_lengths = [len(values) for values in search.values() if isinstance(values, list)]
    return max([trials, *list_lengths])


def note_extra_trials(
    unit: UnitPlan[NetworkExperiment], method_name: str, search: Mapping[str, Override]
) -> None:
    """Tell the user, in the terminal and in the report, if a method exceeds `trials`."""
    trials = unit.experiment.trials
    count = count_trials(trials, search)
    if count == trials:
        return
    longest_lists = [
        name for name, values in search.items() if isinstance(values, list) and len(values) == count
    ]
    note = (
        f"In the experiment '{unit.names.experiment}', {method_name} runs {count} trials instead "
        f"of {trials}, because `search` lists {count} values of {join_names(longest_lists)}. "
        f"Set `trials: {count}` to give every method as many."
    )
    unit.warnings.append(note)
    unit.notes.append(note)


def normalise_as_in_papers(survey: Survey) -> str:
    """Return how the papers' studies scale a dataset's features by default.

    The papers leave features as they are. They have no table with categories, dates or missing
    values, whose numbers must be standardised to be learnt from beside columns of 0 and 1.
    """
    return "if_mixed" if survey.is_mixed else "none"


def training_wildcards(spec: Training) -> dict[str, Any]:
    """Return the wildcards that fill in the paths of a training job's files."""
    parts = spec.algorithm.parts or [spec.algorithm]
    return {
        "held_out": "+".join(slug(domain) for domain in spec.split.test),
        "seed": spec.seed,
        "algorithm": "+".join(slug(part.name) for part in parts),
        "variant": spec.variant,
        "trial": spec.trials[0],
    }
