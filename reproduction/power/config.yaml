# A pilot for the default run's power calculation. Only its noise is used, and the default run
# shares none of its seeds.

seeds: [100, 101, 102, 103, 104, 105]

experiments:
  - {study: linear, datasets: [rotated_mnist_5k], backbones: [raw]}
  - study: complexity
    datasets: [rotated_mnist_5k]
    backbones: [raw]
    held_out: ["0", "45"]
    steps: 300
    curve_steps: 0
  - study: variance
    datasets: [rotated_mnist_5k]
    backbones: [raw]
    held_out: ["0", "45"]
    steps: 300
    trials: 2
    train_fraction: {"15": 0.25, "60": 0.5}
