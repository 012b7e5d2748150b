"""Simulated trees and studies."""

from phylocause.models.characters.simulation import characters
from phylocause.models.classify.simulation import classes
from phylocause.models.random_characters import burst, correlated, darwin, markov, origins
from phylocause.models.random_traits import traits, two_clades, under_regimes, worst_case
from phylocause.models.random_trees import birth_death, star, yule

__all__ = [
    "birth_death",
    "burst",
    "characters",
    "classes",
    "correlated",
    "darwin",
    "markov",
    "origins",
    "star",
    "traits",
    "two_clades",
    "under_regimes",
    "worst_case",
    "yule",
]
