"""Metrics, selection, calibration and confidence intervals, all computed from arrays."""
