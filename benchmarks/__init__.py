"""Benchmarks that time dgflow beside other libraries, on the same data and on one thread.

`make bench` runs them, and docs/explanation/performance.md shows the results. Each suite is a
module that is listed in `__main__.SUITES`. Its docstring is the title of its table, `COLUMNS` is
the header, and `run(test_data)` yields the rows. A "peer" is the implementation that dgflow is
compared with.
"""
