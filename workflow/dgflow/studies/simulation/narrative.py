"""Puts the study `simulation` and its results into words, for the report and the terminal."""

from dgflow.studies.shared.papers import COMPLEXITY_PAPER, VARIANCE_PAPER, Narrative
from dgflow.studies.shared.results import ReportData
from dgflow.studies.simulation.results import SimulationResults
from dgflow.studies.simulation.study import STUDY

INTRODUCTION = (
    "This study is dgflow's own, and its data are synthetic. Both papers prove results about "
    "domains that are drawn at random, which a benchmark with a handful of domains cannot check. "
    "Here there can be any number of domains. Each has two classes of Gaussian points, whose means "
    "shift from one domain to the next."
)

TERMS = {
    "risk": "A model's mean loss. The true risk is measured on examples from new domains.",
    "generalisation gap": "The true risk minus the risk on the training examples.",
    "ramp loss": "The hinge loss, capped at 1, since the complexity paper's theorem needs a cap.",
}


def narrate(results: ReportData[SimulationResults]) -> Narrative:
    """Introduce the study, and say how often the complexity paper's bound held."""
    findings = [_describe_bound(unit) for unit in results.units]
    papers = [COMPLEXITY_PAPER, VARIANCE_PAPER]
    return Narrative(
        STUDY.title, papers, [INTRODUCTION], summary_terms={}, terms=TERMS, findings=findings
    )


def _describe_bound(unit: SimulationResults) -> str:
    fits = unit.paths()
    n_held = (fits.gap <= fits.bound).sum()
    n_vacuous = (fits.bound >= 1).sum()
    return (
        f"The study fitted {len(fits):,} linear models, on up to {fits.domains.max():,} synthetic "
        "source domains. The complexity paper's Theorem 1 bounds how much higher the loss can be "
        f"on new domains than in training. The bound held for {n_held:,} of the models. For "
        f"{n_vacuous:,} it was 1 or more, which says nothing about a loss between 0 and 1."
    )
