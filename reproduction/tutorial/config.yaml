# Settings that are not given here keep dgflow's defaults.

datasets:
  "PACS":
    path: "photos/PACS"
    # bad_images: skip # leave out unreadable images, and list them in the results

# Domains: "art_painting", "cartoon", "photo" and "sketch"

seeds: [0, 1, 2]

experiments:
  - {study: compare, datasets: ["PACS"], backbones: [dinov2_small, dinov2_small+resnet18_a1]}

studies:
  compare:
    # The methods to compare. You can add algorithms such as ERM or CORAL, or your own.
    methods: [linear, ensemble]
    # The metric to select and rank models by. For this dataset, auto means accuracy.
    # Choose from: accuracy, balanced_accuracy, macro_f1, worst_class, auroc, log_loss.
    metric: auto
    # How to choose the held-out domains.
    # Choose from: auto, leave_one_out, single_source, forward, {folds: 5}, or a list of splits.
    splits: auto
    # Which method to recommend: the best, or the simplest that is nearly as good as the best.
    recommend: best # or simplest
