"""This package has the jobs that come before any study, from downloads to features."""
