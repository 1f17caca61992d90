"""Downloading of published benchmarks."""
