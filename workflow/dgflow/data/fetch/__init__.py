"""Downloads benchmarks."""
