"""Numerics that know no particular model."""
