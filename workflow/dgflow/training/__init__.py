"""Trains neural networks with domain generalisation algorithms.

Start reading at `loop.train`. A *trial* (trial.py) is one network with one draw of
hyperparameters. An *algorithm* (algorithm.py) is a set of hooks, such as `loss`, that the trial
calls. A *stack* (stack.py) trains several small trials in one batched pass, for speed.
"""
