"""The jobs before any study: download, list, fetch weights, extract."""
