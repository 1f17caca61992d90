# Both papers in full. It is meant for a cluster: the variance study alone fine-tunes
# ResNet-50 3,360 times.

experiments:
  # The complexity paper's Figure 1 and Tables 1 to 7
  - {study: linear, datasets: [rotated_mnist], backbones: [raw]}
  - study: linear
    datasets: [pacs, vlcs, office_home, sviro, terra_incognita]
    backbones: [dino_vitb8, dino_vits8]

  # Its Figures 2 and 3
  - study: complexity
    datasets: [pacs, vlcs, office_home, terra_incognita]
    backbones: [resnet18]

  # The variance paper's Table 1
  - study: variance
    datasets: [pacs, vlcs]
    backbones: [resnet50]
    finetune: true

  # The theory of both, on synthetic domains
  - study: simulation
