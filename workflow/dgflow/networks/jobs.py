"""The specs of the jobs that train networks, and the record that they write."""

from dataclasses import dataclass, field
from typing import ClassVar

from dgflow.backbones.description import MODULES, Encoding, Weights
from dgflow.data.splits import Partitioning, Split
from dgflow.experiments.run import Run, Trial
from dgflow.experiments.unit import RUN_FOLDER
from dgflow.jobs.job import Spec
from dgflow.networks.targets import Amounts, Classes, Target
from dgflow.training.search import SPACES, Override, Space, mild_space

RUN_STEM = RUN_FOLDER + "/{algorithm}.{variant}"
MOST_VALUES_ON_A_SHARED_GPU = 2**28
"""A job shares its GPU only if the dataset has at most this many feature values, a gigabyte."""
AVERAGED_TRIALS = "averaged_trials"
"""This is the only hyperparameter of an average of trials. Its value is their number."""


@dataclass(frozen=True)
class AlgorithmCode:
    """The identity of an algorithm's code, so that editing it runs its jobs again.

    Attributes
    ----------
    name : str
    module : str or None
        The module of a built-in algorithm.
    code : str or None
        A revision, or a digest of the source.
    parts : tuple of AlgorithmCode
        For an algorithm with add-ons, the algorithm and then each add-on. `module` and `code` are
        then None.
    """

    name: str
    module: str | None
    code: str | None
    parts: tuple["AlgorithmCode", ...] = ()


@dataclass(frozen=True)
class Batching:
    """How a training batch is drawn from the source domains, and how its risks are grouped.

    Attributes
    ----------
    kind : {"balanced", "proportional"}
        Whether every domain gives the same number of examples, or a number that follows its size.
    at_least : int
        The fewest examples from one domain in a proportional batch.
    anchor : dict
        The domains' weights in a variance penalty. If empty, the weights follow their sizes.
    by_class : bool
        Whether the risks in such a penalty are grouped by class rather than by domain.
    domains : int or None
        How many of the source domains each batch draws from, or None for all of them.
    """

    kind: str
    at_least: int = 2
    anchor: dict[str, float] = field(default_factory=dict)
    by_class: bool = False
    domains: int | None = None


@dataclass(frozen=True)
class Training(Spec):
    """Some trials of one algorithm, on one split and with one seed.

    Attributes
    ----------
    algorithm : AlgorithmCode
    batching : Batching
    search : dict
        The config's changes to the ranges of hyperparameters.
    split : Split
    partitioning : Partitioning
    seed : int
    trials : tuple of int
        The numbers of the trials to train.
    space : str
        Which of `search.SPACES` the common hyperparameters are drawn from.
    steps : int
    interval : int
        The number of steps between checkpoints.
    step_scale : float
        The length of the run as a share of the papers', by which `anneal_steps` is scaled.
    keep_weights : {"none", "best", "all"}
        The checkpoints whose weights are stored. All of them make a learning curve.
    keeps_outputs : bool
        Whether it stores what is needed to select by any metric, and to calibrate, afterwards.
    selects_last : bool
        Whether the algorithm makes its own choice, so that only its last checkpoint competes.
    halving : bool
        Whether weak trials are stopped early.
    averages_trials : bool
        Whether the trials start from the same weights, and only their average can be selected.
    chosen_steps : tuple of int
        The checkpoints to keep, if they were selected beforehand as `forward.py` describes.
    """

    KIND = "neural_run"
    METHOD_KIND: ClassVar[str]
    """The kind of method that its runs belong to."""

    algorithm: AlgorithmCode
    batching: Batching
    search: dict[str, Override]
    split: Split
    partitioning: Partitioning
    seed: int
    trials: tuple[int, ...]
    space: str
    steps: int
    interval: int
    step_scale: float
    keep_weights: str
    keeps_outputs: bool = field(
        default=False, kw_only=True, metadata={"stored_as": "has_finalists"}
    )
    selects_last: bool = field(default=False, kw_only=True)
    halving: bool = field(default=False, kw_only=True)
    averages_trials: bool = field(default=False, kw_only=True)
    chosen_steps: tuple[int, ...] = field(default=(), kw_only=True)

    @property
    def libraries(self) -> tuple[str, ...]:
        return ("torch", "scipy.optimize") if self.keeps_outputs else ("torch",)

    @property
    def common_space(self) -> Space:
        """The ranges of the hyperparameters that every network has."""
        space = SPACES[self.space]
        if not self.averages_trials:
            return space
        # An interval from the config keeps the scale of the range that it replaces.
        overridden = {name: space[name] for name in space if name in self.search}
        return {**mild_space(space), **overridden}

    def competes(self, step: int) -> bool:
        """Return whether the checkpoint at this step can be selected."""
        if self.chosen_steps:
            return step in self.chosen_steps
        return not self.selects_last or step == self.steps - 1

    @property
    def is_curve(self) -> bool:
        """Whether it is run for its learning curve, and not to select a model."""
        return self.keep_weights == "all"

    @property
    def variant(self) -> str:
        """The part of its file's name that follows the algorithm."""
        return "curve" if self.is_curve else self.batching.kind


@dataclass(frozen=True)
class TrainHeads(Training):
    """Trains all trials of a two-layer network on frozen features."""

    OUTPUTS = (RUN_STEM + ".npz",)
    RUN = "dgflow.networks.heads:train_heads"
    METHOD_KIND = "head"

    hidden_units: int
    normalise: str = "none"

    @property
    def libraries(self) -> tuple[str, ...]:
        # A stack's first cross-entropy imports this module, and SymPy with it.
        return (*super().libraries, "torch.fx.experimental.symbolic_shapes")


@dataclass(frozen=True)
class FineTune(Training):
    """Trains a backbone on images. It has one trial, or all of those that are to be averaged."""

    OUTPUTS = (RUN_STEM + "/trial{trial}.npz",)
    RUN = "dgflow.networks.finetuning:finetune"
    METHOD_KIND = "finetune"

    encoding: Encoding
    tune: str = "all"

    @property
    def libraries(self) -> tuple[str, ...]:
        return MODULES[self.encoding.library]


@dataclass(frozen=True)
class Scores:
    """The accuracies of one checkpoint.

    A regression has minus the mean absolute error in their place, so greater is always better.

    Attributes
    ----------
    step : int
    loss : float or None
        The training loss, or None if the network has diverged.
    train : dict
        The accuracy on the larger part of each held-out domain.
    test : dict
        The accuracy on the smaller part of every domain, which is never trained on.
    whole : dict
        The accuracy on the whole of each held-out domain.
    validation : float
        The mean accuracy over the validation domains, or else over the sources' smaller parts.
    pooled : float
        The accuracy on the sources' smaller parts taken together.
    """

    step: int
    loss: float | None
    train: dict[str, float]
    test: dict[str, float]
    whole: dict[str, float]
    validation: float
    pooled: float


@dataclass(frozen=True)
class TrialSummary(Trial):
    """A trial of a network, with its checkpoints and the steps whose weights are stored.

    An average of trials is listed as one more trial, whose `members` are their numbers.
    """

    checkpoints: list[Scores]
    best_step: int
    saved_steps: list[int]
    members: list[int] = field(default_factory=list)

    def checkpoint_at(self, step: int) -> Scores:
        return next(scores for scores in self.checkpoints if scores.step == step)


@dataclass(frozen=True)
class LoggedTerms:
    """What an algorithm logged at one checkpoint of one trial. A value is None if not finite."""

    trial: int
    step: int
    values: dict[str, float | None]


@dataclass(frozen=True, kw_only=True)
class NetworkRun(Run):
    """A network's run, which also has the accuracies at every checkpoint.

    The papers' studies select by those accuracies alone, so their runs keep no `configurations`.

    Attributes
    ----------
    settings : Training
    train_sizes : dict
        The number of training examples in each source domain.
    device : str
    weights : Weights or None
        The pretrained weights that fine-tuning began from.
    mixed_precision : bool
    flag_rules : int
        The version of the rules by which its trials were flagged.
    amounts : Amounts or None
        How a regression's label was standardised. Each trial's arrays `predictions` and `losses`
        are in those units. Everything else, including the weights, is in the label's own.
    logged_terms : list of LoggedTerms
    """

    trials: tuple[TrialSummary, ...]
    settings: Training
    train_sizes: dict[str, int]
    device: str
    weights: Weights | None = None
    mixed_precision: bool = False
    flag_rules: int = 1
    amounts: Amounts | None = None
    logged_terms: list[LoggedTerms] = field(default_factory=list)

    @property
    def target(self) -> Target:
        """What its networks were trained to predict."""
        return self.amounts or Classes(len(self.classes))
