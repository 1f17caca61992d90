"""Estimate how long a run will take on this machine.

The plan gives each job a nominal cost, which is its time on a reference core. `timings` measures
a little of each kind of work here, and `needs` scales the nominal costs by those measurements.
"""
