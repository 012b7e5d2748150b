"""Comparing models: the public function, its table, and what it shows."""
