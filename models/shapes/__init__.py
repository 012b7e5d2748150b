"""Analyses of shapes, and of any long set of measurements."""
