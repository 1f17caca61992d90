"""Let pickles of `DomainSVCCV` that were made at commit 648648e find their class.

They name the module `dgflow.linear.estimator`, and pickle imports exactly that name. This is why
the alias cannot live in `dgflow.migrate` with the other code for old formats.
"""

import sys

from dgflow.svc import estimator

sys.modules[f"{__name__}.estimator"] = estimator
