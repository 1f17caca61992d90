"""The study `compare`, which ranks methods on new domains and exports the one that it recommends.

It knows methods only through the contract in `dgflow.methods.base`.
"""
