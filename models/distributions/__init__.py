"""The Gaussian core as PyMC distributions, with a step method for events."""
