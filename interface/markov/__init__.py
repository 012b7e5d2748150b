"""Discrete traits as users meet them: fits, the correlation test, and what those say, draw and save."""
