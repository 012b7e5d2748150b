"""A causal graph of continuous traits that share singular events."""
