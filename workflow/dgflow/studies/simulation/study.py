"""Declares the study `simulation`: its settings, its plan, and its tables and figures."""

from dgflow.experiments.unit import ReportCode
from dgflow.studies.shared.jobs import ReportItem
from dgflow.studies.shared.study import Study
from dgflow.studies.simulation.plan import plan
from dgflow.studies.simulation.settings import SimulationExperiment, SimulationSettings

REPORT_ITEMS = (
    ReportItem(
        name="simulation_paths",
        kind="listing",
        function="dgflow.studies.simulation.results:simulation_paths",
    ),
    ReportItem(
        name="simulation_methods",
        kind="listing",
        function="dgflow.studies.simulation.results:simulation_methods",
    ),
    ReportItem(
        name="simulation_best_c",
        kind="figure",
        function="dgflow.studies.simulation.figures:simulation_best_c",
        origin="This is dgflow's own test of a prediction of Theorem 1 of the complexity paper.",
        title="The best C against the number of source domains (synthetic data)",
        caption=(
            "The best C is the one whose linear model has the lowest squared hinge loss on new "
            "domains. The theorem predicts that it grows with the number of source domains, as "
            "less regularisation is then needed. Lines are means over seeds, and bands are "
            "standard errors."
        ),
    ),
    ReportItem(
        name="simulation_weighting",
        kind="figure",
        function="dgflow.studies.simulation.figures:simulation_weighting",
        origin=(
            "This is dgflow's own test of the variance paper's Corollary 2, by which a penalty "
            "can, but need not, beat ERM."
        ),
        title="Variance penalties against ERM, on domains of unequal size (synthetic data)",
        caption=(
            "Each line is the accuracy of logistic regression with a penalty, minus its accuracy "
            "without one (ERM) on the same data. The upper panels test on unseen examples of the "
            "source domains, and the lower panels on new domains. Lines are means over seeds, and "
            "bands are standard errors."
        ),
    ),
    ReportItem(
        name="simulation_gap",
        kind="figure",
        function="dgflow.studies.simulation.figures:simulation_gap",
        in_report="folded",
        origin=(
            "Evaluates Theorem 1 of the complexity paper, which the paper proves but does not "
            "compute."
        ),
        title="The generalisation gap and its bound (synthetic data)",
        caption=(
            "The true gap is the difference between a linear model's ramp loss on new domains and "
            "on its training examples. Its absolute value is averaged over seeds, for the C that "
            "is nearest to 1. The theorem says that the gap stays below the bound. No gap can "
            "exceed 1, so a bound above the dotted line says nothing."
        ),
    ),
)

STUDY = Study(
    title="Simulation",
    settings=SimulationSettings,
    experiment=SimulationExperiment,
    default_seeds=10,
    plan=plan,
    report_code=ReportCode(
        results="dgflow.studies.simulation.results:SimulationResults",
        narrative="dgflow.studies.simulation.narrative:narrate",
    ),
    report_items=REPORT_ITEMS,
)
