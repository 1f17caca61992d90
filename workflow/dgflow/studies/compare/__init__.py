"""Which method holds on a new domain, and how sure that is."""
