"""Drawings that any result may use."""
