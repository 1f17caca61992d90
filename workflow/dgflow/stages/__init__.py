"""One module a rule: it reads, calls and writes."""
