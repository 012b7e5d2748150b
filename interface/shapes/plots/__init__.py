"""Pictures of shapes and of their analyses."""
