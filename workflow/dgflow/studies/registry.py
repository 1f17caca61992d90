"""Lists the studies that a config can name. To add a study, add its `Study` to `STUDIES`."""

from dgflow.studies.compare.study import STUDY as COMPARE
from dgflow.studies.complexity.study import STUDY as COMPLEXITY
from dgflow.studies.linear.study import STUDY as LINEAR
from dgflow.studies.networks.report_items import REPORT_ITEMS as NETWORK_ITEMS
from dgflow.studies.shared.report_items import REPORT_ITEMS as SHARED_ITEMS
from dgflow.studies.simulation.study import STUDY as SIMULATION
from dgflow.studies.variance.study import STUDY as VARIANCE

STUDIES = {
    "compare": COMPARE,
    "linear": LINEAR,
    "complexity": COMPLEXITY,
    "variance": VARIANCE,
    "simulation": SIMULATION,
}
"""The report has a section for each study that was run, in this order."""

COMMON_REPORT_ITEMS = (*NETWORK_ITEMS, *SHARED_ITEMS)
"""These tables and figures draw on the results of several studies."""
