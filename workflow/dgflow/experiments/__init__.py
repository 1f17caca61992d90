"""What every study and method plans with: an experiment's settings, units and runs."""
