# The complexity paper's Figures 2 and 3 on PACS, with its steps and its backbone.

precision: float32
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]

backbones:
  # torchvision's IMAGENET1K_V1 weights, from timm's copy of them
  resnet18_tv: {library: timm, model: resnet18.tv_in1k}

experiments:
  - {study: complexity, datasets: [pacs], backbones: [resnet18_tv]}
