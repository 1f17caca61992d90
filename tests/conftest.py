import gc
import os
from pathlib import Path

# Before NumPy and torch are imported: tests run side by side, and jobs use one thread too.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"
# `precision: auto` is then float32 on every CPU.
os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX512_CORE_VNNI"
# With torch imported, each search for garbage is slow, so search less often than Python would.
gc.set_threshold(100_000)

import pytest  # noqa: E402


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("DGFLOW_TEST_DATA")
    if not folder:
        pytest.skip("DGFLOW_TEST_DATA does not name the folder of real test data")
    return Path(folder).resolve()


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
