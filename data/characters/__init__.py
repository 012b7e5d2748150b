"""Matrices of discrete characters: reading, filtering and distances."""
