"""The causal model as users meet it: `Model`, `Fit`, and what a fit says, draws and saves."""
