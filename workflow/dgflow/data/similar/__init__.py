"""Find the examples whose decoded content is the same, although their bytes may differ.

`pictures` and `rows` both ask `neighbours` for a few candidates for each example, and then compare
only those in full. `dgflow.data.links` decides what follows from the result.
"""
