"""Turns a config into the jobs that Snakemake schedules."""
