"""A shape as a node of a causal graph."""
