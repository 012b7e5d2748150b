"""Classifiers: the Bayesian one, the classical ones, and their cross-validation."""
