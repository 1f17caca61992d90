# RotatedMNIST and PACS on frozen features, with a reduced budget that suits a CPU.

seeds: [0, 1, 2]

experiments:
  - {study: linear, datasets: [rotated_mnist], backbones: [raw]}
  - {study: linear, datasets: [pacs], backbones: [resnet18_a1]}
  - {study: complexity, datasets: [pacs], backbones: [resnet18_a1], steps: 1000, trials: 2}
  - {study: variance, datasets: [pacs], backbones: [resnet18_a1], steps: 1000, trials: 2}
