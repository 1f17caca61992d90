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
        title="The best C against the number of domains (synthetic)",
        caption=(
            "The C with the lowest squared hinge risk on new domains: the mean over seeds, and "
            "its standard error."
        ),
    ),
    ReportItem(
        name="simulation_gap",
        kind="figure",
        function="dgflow.studies.simulation.figures:simulation_gap",
        in_report="folded",
        title="The true gap and its bound (synthetic)",
        caption=(
            "Ramp risk on new domains less that on the training set, for the C nearest to 1: the "
            "mean size of that gap over seeds, and Theorem 1's bound on it. A bound above 1 is "
            "vacuous."
        ),
    ),
    ReportItem(
        name="simulation_weighting",
        kind="figure",
        function="dgflow.studies.simulation.figures:simulation_weighting",
        title="Variance penalties against ERM on unbalanced domains (synthetic)",
        caption=(
            "True accuracy of a penalised logistic model less ERM's on the same data: the mean "
            "over seeds, and its standard error. Above, on the training mixture; below, on new "
            "domains."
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
    ),
    report_items=REPORT_ITEMS,
)
