# The complexity paper's Theorem 1 on real data. The two files are those of DGFLOW_TEST_DATA.

seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]

datasets:
  reviews: {path: reviews_minilm.npz}
  activities: {path: activities.npz}

studies:
  # The other rules would take most of the time, and are not the question here.
  linear: {selection: [oracle]}

experiments:
  - {study: linear, datasets: [reviews], backbones: [raw], domain_counts: [1, 2, 4, 8, 15]}
  - {study: linear, datasets: [activities], backbones: [raw], domain_counts: [1, 2, 4, 8, 16, 29]}
