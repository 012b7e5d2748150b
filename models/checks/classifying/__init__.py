"""Cross-validation and audits of any classifier."""
