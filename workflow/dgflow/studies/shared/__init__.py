"""The code that all studies share. It imports no study."""
