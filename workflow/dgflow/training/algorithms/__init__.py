"""One algorithm or add-on a file; docs/own-algorithm.md gives the contract."""
