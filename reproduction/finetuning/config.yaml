# A short fine-tune of ResNet-18 on PACS without sketch, beside the same methods on frozen features.

precision: float32
seeds: [0]

experiments:
  - study: compare
    name: finetuned
    datasets: [pacs]
    backbones: [resnet18_a1]
    methods: [linear, ERM, ERM+SWAD, WeightingCorrection]
    finetune: both
    held_out: [sketch]
    precision: bfloat16
    steps: 301
    checkpoint_interval: 30
    trials: 1
    search: {lr: 3e-4, batch_size: 16}
