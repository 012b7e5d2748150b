"""The compiled sampler, and the evidence."""
