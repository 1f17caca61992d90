"""One tidy CSV a file."""
