"""Turns stored runs into tables, figures and verdicts."""
