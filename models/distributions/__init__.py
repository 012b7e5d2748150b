"""The two cores as PyMC distributions, with a step method for events."""
