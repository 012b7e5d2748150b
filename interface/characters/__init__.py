"""Results, sentences, plots and reports for character matrices."""
