"""Where pickles of `DomainSVCCV` made by dgflow 0.1 look for its class."""

import sys

from dgflow.svc import estimator

sys.modules[f"{__name__}.estimator"] = estimator
