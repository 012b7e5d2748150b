"""Trees and causal graphs: structure, with no probability."""
