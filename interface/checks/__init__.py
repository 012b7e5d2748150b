"""Checks of a fit, as verdicts, sentences, figures and a report."""
