"""Whether fitted models can be trusted, and how they compare."""
