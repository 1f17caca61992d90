"""Downloading, reading, checking and splitting datasets.

A dataset passes through these modules in order:

1. `fetch` downloads it, if it is a published benchmark.
2. `readers` turns its files into a stream of `Example` objects.
3. `survey` counts the examples, and `checks` looks for mistakes in what was counted.
4. `manifest` lists each domain's usable examples in a Parquet file.
5. `dataset` joins the domains, and divides them into train and test with the help of `splits`.
"""
