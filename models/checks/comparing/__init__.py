"""Comparing Bayesian models of the same data."""
