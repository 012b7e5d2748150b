"""What the draws say: weights, shifts, evidence and verdicts."""
