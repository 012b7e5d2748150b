"""Clusters of taxa, their test against one tree, and the placement of a taxon."""
