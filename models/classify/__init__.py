"""The Bayesian classifier: a label that evolves on the tree, and features that depend on it."""
