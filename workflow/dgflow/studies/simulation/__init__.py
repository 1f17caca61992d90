"""Both papers' theory, on synthetic domains."""
