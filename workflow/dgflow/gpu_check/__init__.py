"""The tests and timings that `dgflow check-gpu` runs on synthetic data.

`agreement` tests a GPU's numbers against the CPU's. `heads_speed` and `images_speed` time dgflow
beside plain PyTorch. The plain PyTorch versions live here, and not in benchmarks/, because the
command must work from an installed wheel; the benchmarks import them from here.

Nothing in this package may import Snakemake or pydantic, which a GPU node need not have.
"""
