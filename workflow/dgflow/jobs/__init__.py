"""This package defines what a job is, how it runs, and when its stored result is fresh."""
