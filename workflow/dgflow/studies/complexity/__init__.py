"""The study `complexity`, which asks whether a network's complexity explains its accuracy.

It trains a two-layer network with each of several algorithms, measures the complexity of the
weights, and plots held-out accuracy against it. One long run of ERM shows the same along training.
"""
