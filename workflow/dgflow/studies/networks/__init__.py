"""What the studies that train networks have in common."""
