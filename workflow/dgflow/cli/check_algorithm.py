"""`dgflow check my_algorithm.py`, which tries a user's file on a little synthetic data."""

import traceback
from functools import partial
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.jobs.code import read_constant, with_local_imports
from dgflow.jobs.read_guard import guarded_job, require_tracked_reads
from dgflow.methods.estimator import try_estimator
from dgflow.networks.algorithm_file import AlgorithmFile
from dgflow.networks.algorithms import BUILT_IN
from dgflow.networks.loading import import_afresh
from dgflow.networks.smoke_test import STEPS, SmokeTest
from dgflow.training.algorithm import Algorithm
from dgflow.training.algorithms import erm


def check_algorithm(path: Path) -> int:
    """Print what a file defines and whether it works. Return 1 if it has a fault, or else 0."""
    if not path.is_file():
        raise DgflowError(f"{path} does not exist.")
    is_built_in = path.resolve().parent == BUILT_IN
    file = AlgorithmFile(path.name, path, is_built_in, rank=0)
    if file.is_estimator:
        print("The file defines a scikit-learn estimator.")
    else:
        print(f"Hooks: {', '.join(file.hooks) or 'none'}")
    if file.warning:
        print(f"Warning: {file.warning}")

    try:
        if fault := file.fault():
            raise DgflowError(fault)
        with guarded_job():
            if file.is_estimator:
                try_estimator(file.name, import_afresh(path))
                print("ok      fitting, predicting, saving and loading, on synthetic features")
            elif not (_passes_smoke_tests(file) and _passes_regression_test(file)):
                return 1
            require_tracked_reads()
        return 0
    except Exception as error:
        print(f"FAILED  {_describe_error(error, path)}")
        return 1


def _passes_smoke_tests(file: AlgorithmFile) -> bool:
    """Train with each kind of batch that the file accepts, and print the outcome of each check."""
    load = partial(_load, file)
    on_images = file.declares("FINETUNE_ONLY")
    data = "images" if on_images else "features"
    suffix = ", added to ERM" if file.is_add_on else ""
    has_passed = True
    for batches in file.batches:
        print(f"\nTraining for {STEPS} steps on synthetic {data}, in {batches} batches{suffix}:")
        for check, fault in SmokeTest(load, batches, on_images).verdicts():
            if fault:
                has_passed = False
                print(f"FAILED  {check}: {fault}", flush=True)
            else:
                print(f"ok      {check}", flush=True)
    return has_passed


def _passes_regression_test(file: AlgorithmFile) -> bool:
    """Train with a numeric label, and print the outcome.

    An algorithm may be meant only for classes, so a fault counts only if the file says otherwise.
    """
    if file.declares("NEEDS_CLASSES"):
        print("\nThe algorithm declares NEEDS_CLASSES, so dgflow skips it in regression.")
        return True
    print("\nTraining with a numeric label:")
    on_images = file.declares("FINETUNE_ONLY")
    test = SmokeTest(partial(_load, file), file.batches[0], on_images, has_classes=False)
    try:
        fault = test.training_fault()
    except Exception as error:
        fault = _describe_error(error, file.file)
    if not fault:
        print("ok      it trains on a regression")
        return True
    is_required = not read_constant(file.file, "NEEDS_CLASSES", default=True)
    verdict = "FAILED" if is_required else "note"
    print(f"{verdict:<8}it cannot train on a regression: {fault}")
    return not is_required


def _load(file: AlgorithmFile) -> Algorithm:
    """Import a file afresh, and add it to ERM if it is an add-on."""
    module = import_afresh(file.file)
    modules = [erm, module] if file.is_add_on else [module]
    return Algorithm.of(*modules, name=file.name)


def _describe_error(error: Exception, path: Path) -> str:
    """Return an error's message, after the last line of the user's code that it passed through."""
    if isinstance(error, DgflowError):
        return str(error)
    message = f"{type(error).__name__}: {error}"
    user_files = {str(file) for file in with_local_imports(path.absolute())}
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in user_files:
            return f"{Path(frame.filename).name}, line {frame.lineno}: {message}"
    return message
