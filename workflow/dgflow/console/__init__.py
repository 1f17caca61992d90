"""What a user sees while dgflow works: summaries and progress, in a terminal or a notebook."""
