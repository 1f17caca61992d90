"""This package is the only code that knows how older releases stored their results.

Stored files are never rewritten. They are translated as they are read:

- `headers` gives an old header today's layout, with one step (`format_1`, ...) for each version.
- `project` decides once which results of format 1 are still valid, because their keys were made
  in another way. `format_1_keys` recomputes those keys, and `accepted` records the decisions.
- `checkpoints` lets an unfinished fine-tuning trial of format 1 continue.
- `recipes` keeps the key of old features from a transformers model, if they were right.
- `small_domains` keeps the keys of old runs that tested on very small domains.
"""
