"""Limit numerical libraries to one thread, so that results do not depend on the number of cores."""

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
"""These environment variables must be set before NumPy or torch is imported."""
