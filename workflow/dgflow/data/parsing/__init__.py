"""Turn the cells of a table into typed values, a column at a time.

`column.ColumnParser` decides a column's type and converts its cells, with the help of `cells` and
`dates`. `misfits` reports the cells that do not fit their column.
"""
