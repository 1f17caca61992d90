# Settings that are not given here keep dgflow's defaults.

datasets:
  "PACS":
    path: "photos/PACS"
    # bad_images: skip # leave out unreadable images, and list them in the results

# Domains: "art_painting", "cartoon", "photo" and "sketch"
experiments:
  - {study: compare, datasets: ["PACS"], backbones: [resnet18_a1]}

studies:
  compare:
    methods: [linear, ERM, CORAL] # or any other algorithm, or your own
    metric: accuracy # or balanced_accuracy, macro_f1, worst_class, auroc, log_loss
    splits: auto # or leave_one_out, single_source, {folds: 5}, or a list of your own
