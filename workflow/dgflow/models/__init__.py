"""Exported models: their file, the code that writes it, and prediction with it."""
