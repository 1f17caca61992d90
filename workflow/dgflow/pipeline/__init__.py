"""This package turns a config into a plan of jobs, and hands the plan to Snakemake.

It knows the studies only through their list in `dgflow.studies.registry`.
"""
