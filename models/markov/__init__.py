"""Discrete traits that change at constant rates, which may depend on one another."""
