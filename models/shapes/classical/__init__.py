"""Least squares on shapes (Zelditch et al., chapter 10), with and without a tree."""
