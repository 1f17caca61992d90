# Snakemake reads this by itself, as it stands beside the Snakefile. Flags of your own win.

# Each result's header says whether it is fresh, and dgflow forces the jobs of those that are not.
# The other triggers would redo a whole sweep after an upgrade, a move or a change of environment.
rerun-triggers: [mtime]
rerun-incomplete: true
# It takes jobs strictly by priority, seed by seed, and starts no solver after each one.
scheduler: greedy
