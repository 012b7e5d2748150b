"""Simulated trees and studies."""

from phylocause.models.random_traits import traits, two_clades, under_regimes, worst_case
from phylocause.models.random_trees import birth_death, star, yule

__all__ = ["birth_death", "star", "traits", "two_clades", "under_regimes", "worst_case", "yule"]
