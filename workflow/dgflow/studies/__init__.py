"""A folder for each study, and `shared` and `networks` for what several have in common."""
