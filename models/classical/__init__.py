"""The classical methods, on the same Gaussian core. They need no PyMC."""
