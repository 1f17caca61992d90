# The complexity paper's table for PACS, with the nearest available model to its DINO ViT-B/8.

precision: bfloat16
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]

experiments:
  - {study: linear, datasets: [pacs], backbones: [dinov2_base]}
