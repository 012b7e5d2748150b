"""What the draws say: effects, evidence, verdicts, events and predictions."""
