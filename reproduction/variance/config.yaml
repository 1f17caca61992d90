# The variance paper's Table 1 on PACS, with its steps and trials, but on frozen features.

precision: float32
seeds: [0, 1, 2]

backbones:
  # torchvision's IMAGENET1K_V1 weights, from timm's copy of them
  resnet18_tv: {library: timm, model: resnet18.tv_in1k}

experiments:
  - {study: variance, datasets: [pacs], backbones: [resnet18_tv]}
