"""The jobs that train networks, and how they are planned."""
