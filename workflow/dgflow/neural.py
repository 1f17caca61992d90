"""What an algorithm imports if it began as a copy of one of dgflow 0.1's own."""

import sys

from dgflow.training import batch, risks, search

for module in (batch, risks, search):
    sys.modules[module.__name__.replace("training", "neural")] = module
