"""dgflow against its peers, in one run, on the same data and one thread. See `make bench`."""
