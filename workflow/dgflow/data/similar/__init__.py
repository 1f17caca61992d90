"""Find the examples whose decoded content is the same, although their bytes may differ.

Both searches find a few candidates for each example, and compare only those in full. Start reading
at `picture_search` for images and at `row_search` for tables. `dgflow.data.links` decides what
follows from the result.
"""
