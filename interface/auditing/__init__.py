"""The audit of a classifier, after Myhrvold et al. (2024)."""
