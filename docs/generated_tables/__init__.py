"""Makes the manual's tables of results from the files in reproduction/.

A page names a function of this package in a comment, and `make docs` has cog write the table that
the function prints below that comment. `make lint` fails if a page's table is out of date.
"""
