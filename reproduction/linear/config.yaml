# The complexity paper's Figure 1 and its tables for RotatedMNIST and PACS.

precision: float32
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]

backbones:
  # torchvision's IMAGENET1K_V1 weights, from timm's copy of them
  resnet18_tv: {library: timm, model: resnet18.tv_in1k}

experiments:
  - {study: linear, datasets: [rotated_mnist], backbones: [raw]}
  - {study: linear, datasets: [pacs], backbones: [resnet18_a1, resnet18_tv, dinov2_small]}
