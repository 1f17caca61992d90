"""The study `simulation`: tests of both papers' theory on synthetic domains."""
