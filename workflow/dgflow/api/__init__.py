"""Make or open a project, plan it and run it, for both the commands and Python.

The commands call `comparison` and `snakemake_call` in their own process. `dgflow.compare` and
`dgflow.run` call the same code in a child process, as `api/python/__init__.py` describes.
"""
