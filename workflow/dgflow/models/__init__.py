"""Models to take away: their file, and labelling new examples with it."""
