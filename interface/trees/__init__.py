"""Models and results on a sample of trees."""
