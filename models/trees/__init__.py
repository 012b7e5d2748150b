"""Samples of trees: doing a job on each, and pooling the answers with every tree at the same weight."""
