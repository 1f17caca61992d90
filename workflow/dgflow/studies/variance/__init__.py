"""Penalties on the variance of risk between domains."""
