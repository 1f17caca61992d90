"""Judges the papers' claims across datasets, with each dataset as one observation.

This is not a study with runs of its own. A study takes part by naming a function in its
`ReportCode.pooled_evidence`. `verdicts.py` pools that evidence, and `tables.py` and `figures.py`
present the result.
"""
