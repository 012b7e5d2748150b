"""What a causal graph says before there are any data, and its text formats."""
