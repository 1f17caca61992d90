"""Read new examples for a model to label, from files (`unlabelled`) or from Python (`in_memory`).

Both use `matching` to find the model's features among a table's columns. To evaluate a model,
`labelled` adds each example's label, domain, group and hash.
"""
