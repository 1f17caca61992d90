# The variance paper's Table 1 with its network and image size, reduced to suit a CPU.

seeds: [0]

backbones:
  # torchvision's IMAGENET1K_V1 weights, from timm's copy of them
  resnet50_tv: {library: timm, model: resnet50.tv_in1k}

experiments:
  - study: variance
    datasets: [pacs]
    backbones: [resnet50_tv]
    finetune: true
    held_out: [art_painting]
    precision: bfloat16
    trials: 1
    steps: 300
    checkpoint_interval: 100
    search: {batch_size: 8}
