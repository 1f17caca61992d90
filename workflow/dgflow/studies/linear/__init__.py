"""The study `linear`, which asks how to choose the regularisation C of a linear model.

The model is an SVC that is scored by accuracy, or for a numeric label ridge regression that is
scored by MAE.

It holds out each domain in turn and fits a path, which is one model for each value of C in a grid.
Then it compares three rules for selecting C:

- `domain_wise` cross-validates by leaving out one source domain at a time.
- `instance_wise` cross-validates on folds that mix the source domains.
- `oracle` looks at the held-out domain, and so gives an upper bound.
"""
