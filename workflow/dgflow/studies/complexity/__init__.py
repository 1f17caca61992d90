"""Held-out accuracy against the complexity of networks."""
