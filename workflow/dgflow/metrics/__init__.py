"""How well probabilities match labels, and the choices made by that: arrays in, numbers out."""
