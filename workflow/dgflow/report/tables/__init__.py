"""One formatted table a file."""
