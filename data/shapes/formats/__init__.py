"""A reader for each kind of landmark file."""
