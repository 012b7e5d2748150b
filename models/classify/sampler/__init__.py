"""The two halves of the classifier's likelihood, and their sampler."""
