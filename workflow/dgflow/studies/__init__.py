"""What one job of each study computes."""
