"""Measures how far new data lies from the training data, and how far is too far."""
