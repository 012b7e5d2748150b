"""Landmarks: their files, and their alignment."""
