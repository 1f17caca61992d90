"""From a config to a plan, and from the plan to Snakemake. Of studies it knows only the list."""
