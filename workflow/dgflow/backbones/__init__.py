"""Turns images into feature vectors."""
