"""Models on trees, their samplers and their simulators."""
