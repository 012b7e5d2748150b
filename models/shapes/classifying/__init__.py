"""The estimators and geometry behind classifying shapes."""
