"""Classifying shapes, finding novel ones, and stressing a reading of principal components."""
