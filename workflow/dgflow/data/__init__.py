"""Finds, downloads and reads examples."""
