"""The built-in algorithms and add-ons, one in each file.

docs/reference/algorithm-interface.md describes what a file may define. Planning imports this list,
so this module must not import torch or any of the algorithms.

Besides the declarations in that page, a built-in file has these:

NAME
    The name by which a config refers to it.
RELEASE
    Its revision, and the digest of its source as released. See `dgflow.jobs.code.built_in_version`.
LIMITS
    Its hyperparameters, and the values that a config may give them.
IGNORES
    Which of the settings `anchor` and `group_by` cannot change its result.
AVERAGES_TRIALS
    Whether a search's trials start from the same weights, and are averaged into one model.
"""

# An algorithm's position here is its rank, which orders the rows of tables and picks its colour.
# Add a new algorithm at the end, so that the others keep their colours.
BUILT_IN_MODULES = (
    "erm",
    "coral",
    "mixup",
    "mmd",
    "rsc",
    "sd",
    "weighting_correction",
    "rvp",
    "vrex",
    "irm",
    "worst_case",
    "mm_rex",
    "group_dro",
    "dann",
    "cdann",
    "mldg",
    "fish",
    "fishr",
    "and_mask",
    "ib_erm",
    "eqrm",
    "rdm",
    "causirl_coral",
    "sam",
    "miro",
    "lpft",
    "sma",
    "swad",
    "erm_plus_plus",
    "diwa",
    "mixstyle",
)
