"""The tables and the forest plot of the verdicts across datasets.

This is not a study with runs of its own. A study takes part by naming a function in its
`ReportCode.pooled_evidence`, and `shared/pooled_verdicts.py` pools and judges that evidence.
"""
