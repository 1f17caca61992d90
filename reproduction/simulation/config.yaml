# The theory of both papers, on synthetic domains.

experiments:
  - study: simulation
