"""Errors, names, digests and stored files, shared by every layer."""
