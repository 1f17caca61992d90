"""What a run still needs on this machine: the plan's nominal costs, scaled by short timings."""
