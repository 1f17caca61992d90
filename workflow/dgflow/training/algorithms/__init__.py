"""One algorithm a file; docs/architecture.md gives the contract."""
