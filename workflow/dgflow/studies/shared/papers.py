"""Describes the two papers, and the terms that a reader needs to follow their results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Paper:
    """A paper that dgflow reproduces.

    Attributes
    ----------
    name : str
        The short name by which the report refers to it.
    title : str
    argument : tuple of str
        Paragraphs that say what it claims. They define the terms that its claims use.
    gist : str
        The same in a few lines, for the terminal.
    """

    name: str
    title: str
    argument: tuple[str, ...]
    gist: str


@dataclass(frozen=True)
class Narrative:
    """A study and its results in words, from the function that `ReportCode.narrative` names.

    Attributes
    ----------
    title : str
        The title of the study's section in the report.
    papers : sequence of Paper
        The papers whose experiments or theory the study tests.
    introduction : sequence of str
        The paragraphs that open the section.
    summary_terms : mapping of str to str
        The meaning of each of its terms that the summary of all studies uses.
    terms : mapping of str to str
        The meaning of each term that only this section uses.
    findings : sequence of str
        A paragraph for each unit, which says what was run and what came out.
    """

    title: str
    papers: Sequence[Paper]
    introduction: Sequence[str]
    summary_terms: Mapping[str, str]
    terms: Mapping[str, str]
    findings: Sequence[str]


COMPLEXITY_PAPER = Paper(
    name="The complexity paper",
    title="Finding Lost DG: Explaining Domain Generalization via Model Complexity",
    argument=(
        "It argues that a model overfits to its source domains as well as to its examples, so a "
        "new domain calls for a simpler, more strongly regularised model. It tests this on a "
        "linear model, whose regularisation is set by the hyperparameter C. A smaller C means "
        "stronger regularisation.",
        "It recommends choosing C by domain-wise selection: cross-validation in which each fold "
        "is a whole source domain. The usual way, instance-wise selection, uses random folds. It "
        "also argues that special training algorithms differ from ERM mainly in how complex they "
        "let a network grow, as measured by the size of its weights.",
    ),
    gist=(
        "It argues that a new domain calls for stronger regularisation, which in a linear model "
        "means a smaller hyperparameter C. It recommends choosing C by cross-validation over "
        "whole domains (domain-wise) and not over random folds (instance-wise)."
    ),
)

VARIANCE_PAPER = Paper(
    name="The variance paper",
    title="Can Variance-Based Regularization Improve Domain Generalization?",
    argument=(
        "It studies penalties that are added to the training loss when some source domains have "
        "a higher loss than others. V-REx (VREx in tables) penalises the variance of the domains' "
        "losses, and RVP their standard deviation. The paper's own method, weighting correction, "
        "is RVP with each domain weighted by its size.",
        "It claims that weighting correction beats the other two in distribution, which means on "
        "unseen examples of the source domains. It does not find that it consistently beats ERM.",
    ),
    gist=(
        "It studies penalties on the spread of the loss between source domains: V-REx, RVP and "
        "its own, weighting correction. It scores them in distribution, which means on unseen "
        "examples of the source domains."
    ),
)

SETTING = (
    "A domain is one source of data, such as a hospital or a drawing style. Domain generalisation "
    "(DG) is the task of doing well on a new one. To measure that, a model is trained on some "
    "source domains and tested on a held-out domain that it has never seen. The baseline is ERM "
    "(empirical risk minimisation), which is ordinary training on all the source domains. Each "
    "study trains and tests in its own way, so do not compare scores between studies."
)
"""This paragraph opens the papers' part of the report."""

SHORT_SETTING = (
    "Each model is trained on source domains and tested on a held-out one. A seed is a repetition "
    "with a new random split, and ERM is ordinary training."
)
"""This paragraph opens the papers' part of the terminal's summary."""

TERMS = {
    "seed": "One repetition of an experiment, with a new random split and new initial weights.",
    "backbone": (
        "The pretrained network that turns each example into features. It is frozen unless it is "
        "marked as fine-tuned. The backbone raw passes on the pixels or columns as they are."
    ),
    "point": "The unit of a difference in accuracy. From 70% to 71% is one point.",
}

REDUCED_RUN_TERMS = {
    "reduced run": (
        "A run with fewer examples, seeds, trials or steps than the paper used. A comparison, "
        "which follows no paper, is measured against dgflow's defaults."
    ),
}

REGRESSION_TERMS = {
    "MAE": "The mean absolute error, which scores a numeric label. Lower is better.",
    "point": (
        "The unit of a difference in score. From 70% to 71% accuracy is one point. So is a fall "
        "in MAE by 1% of the error of always predicting the median."
    ),
}

NETWORK_TERMS = {
    "trial": "One training of a network, with one choice of hyperparameters.",
    "checkpoint": "A network as it was after a certain number of training steps.",
}

SELECTION_TERMS = {
    "training_domain": (
        "Picks the trial and checkpoint that score best on validation examples from the source "
        "domains."
    ),
    "leave_one_domain_out": (
        "Picks the trial and checkpoint that score best when each source domain in turn is left "
        "out of training and used for validation."
    ),
    "oracle": "Picks the trial that scores best on a part of the held-out domain itself.",
}
"""The meaning of each rule that selects a network."""

DATASET_TERMS = {
    "rotated_mnist": "70,000 handwritten digits in six domains, rotated by 0, 15, …, 75 degrees.",
    "rotated_mnist_5k": (
        "5,000 handwritten digits in six domains, rotated by 0, 15, …, 75 degrees. It is a small "
        "sample of the benchmark RotatedMNIST, which has 70,000."
    ),
    "pacs": "Pictures of seven kinds of object in four styles, which are the domains.",
}

VERDICT_TERMS = {
    "supported": "The whole confidence interval agrees with the claim.",
    "contradicted": "The whole confidence interval disagrees with the claim.",
    "inconclusive": "This run cannot tell. That is not evidence against the claim.",
    "demonstration": "The experiment shows how the study works, and is too small for a verdict.",
}
