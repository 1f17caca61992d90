"""The kinds of method that `compare` can run, each in one file and all behind one contract."""
