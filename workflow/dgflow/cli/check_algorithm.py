"""`dgflow check my_algorithm.py`: which hooks a file has, and whether it trains soundly."""

import traceback
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.jobs.code import with_neighbours
from dgflow.networks.algorithm_file import AlgorithmFile
from dgflow.networks.algorithms import BUILT_IN
from dgflow.networks.loading import import_afresh
from dgflow.networks.smoke_test import STEPS, SmokeTest
from dgflow.training.algorithm import Algorithm
from dgflow.training.algorithms import erm


def check_algorithm(path: Path) -> int:
    """Returns 1 if it has a fault."""
    if not path.is_file():
        raise DgflowError(f"{path} does not exist.")
    file = AlgorithmFile(path.name, path, path.resolve().parent == BUILT_IN, rank=0)
    print(f"Hooks: {', '.join(file.hooks) or 'none'}")
    if file.warning:
        print(f"Warning: {file.warning}")
    try:
        faults = _faults_of(file)
    except Exception as error:
        print(f"FAILED  {_described(error, path)}")
        return 1
    return int(any(faults))


def _faults_of(file: AlgorithmFile) -> list[str | None]:
    def load() -> Algorithm:
        return Algorithm.of(*[erm] * file.is_add_on, import_afresh(file.file), name=file.name)

    if fault := file.fault():
        raise DgflowError(fault)
    on_images, faults = file.says("FINETUNE_ONLY"), []
    for kind in file.batches:
        how = f"on made-up {'images' if on_images else 'features'}, in {kind} batches"
        print(f"\n{STEPS} steps {how}{', added to ERM' * file.is_add_on}:")
        for tried, fault in SmokeTest(load, kind, on_images).verdicts():
            print(f"FAILED  {tried}: {fault}" if fault else f"ok      {tried}", flush=True)
            faults.append(fault)
    return faults


def _described(error: Exception, path: Path) -> str:
    """With the last line of the user's own code that it came through."""
    if isinstance(error, DgflowError):
        return str(error)
    own = {str(file) for file in with_neighbours(path.absolute())}
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in own]
    where = f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}: " if frames else ""
    return f"{where}{type(error).__name__}: {error}"
