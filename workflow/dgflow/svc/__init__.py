"""Linear support vector classifiers along a path of C."""
