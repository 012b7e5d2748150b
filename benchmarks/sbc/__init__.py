"""Simulation-based calibration (Talts et al. 2018): a true value's rank in its posterior is uniform.

Data come from the definitions in the docs, and not from the package's simulators.
"""
