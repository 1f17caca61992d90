"""Compare methods of domain generalization, and use the models that result.

docs/reference/python.md describes the names that this package exports.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dgflow.api.python.functions import compare as compare
    from dgflow.api.python.functions import run as run
    from dgflow.api.python.result import Result as Result
    from dgflow.core.errors import DgflowError as DgflowError
    from dgflow.core.errors import ShiftWarning as ShiftWarning
    from dgflow.models.model import load as load
    from dgflow.ridge.estimator import DomainRidgeCV as DomainRidgeCV
    from dgflow.svc.estimator import DomainSVCCV as DomainSVCCV
    from dgflow.svc.path import svc_path as svc_path
    from dgflow.training.complexity import two_layer_complexity as two_layer_complexity
    from dgflow.training.risks import variance_penalty as variance_penalty

__version__ = "0.2.0"

# Each name is imported on first use, so that nobody waits for a library that they do not need.
_MODULE_BY_NAME = {
    "compare": "dgflow.api.python.functions",
    "run": "dgflow.api.python.functions",
    "Result": "dgflow.api.python.result",
    "DgflowError": "dgflow.core.errors",
    "ShiftWarning": "dgflow.core.errors",
    "load": "dgflow.models.model",
    "DomainRidgeCV": "dgflow.ridge.estimator",
    "DomainSVCCV": "dgflow.svc.estimator",
    "svc_path": "dgflow.svc.path",
    "two_layer_complexity": "dgflow.training.complexity",
    "variance_penalty": "dgflow.training.risks",
}
__all__ = [
    "DgflowError",
    "DomainRidgeCV",
    "DomainSVCCV",
    "Result",
    "ShiftWarning",
    "compare",
    "load",
    "run",
    "svc_path",
    "two_layer_complexity",
    "variance_penalty",
]


def __getattr__(name: str) -> object:
    """Import an exported name from the module that defines it."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'dgflow' has no attribute '{name}'")
    module = importlib.import_module(_MODULE_BY_NAME[name])
    return getattr(module, name)


def __dir__() -> list[str]:
    """List the exported names too, so that a notebook can complete them."""
    return sorted({*globals(), *__all__})
