"""Regime models as users meet them: what a fit says, draws and saves."""
