"""What draws of the rates say about a trait's past: its ancestors, its changes, and whole histories."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from phylocause.graphs.regimes import RegimeMap
from phylocause.models.markov.spec import MarkovSpec
from phylocause.models.markov.states import History
from phylocause.models.summaries import describe


@dataclass(frozen=True, eq=False)
class Past:
    """Draws from any models of the same traits."""

    spec: MarkovSpec
    matrices: np.ndarray  # [draw, (tree, any event's clade), from, to]
    place: np.ndarray  # by draw: the node below the event, or 0

    def _spaced(self, count: int) -> list[tuple[np.ndarray, int]]:
        numbers = np.linspace(0, len(self.place) - 1, count).astype(int)
        return [(self.matrices[number], int(self.place[number])) for number in numbers]

    @cached_property
    def _marginals(self) -> np.ndarray:
        draws = self._spaced(len(self.place))
        return sum(self.spec.space.marginals(*draw) for draw in draws) / len(draws)  # type: ignore[return-value]

    def probabilities(self, trait: int) -> np.ndarray:
        """[node, level]."""
        return self.spec.space.by_level(trait, self._marginals)

    def _histories(self, count: int, rng: np.random.Generator) -> "itertools.starmap[History]":
        return itertools.starmap(
            lambda rates, place: self.spec.space.draw_history(rates, rng, place), self._spaced(count)
        )

    def maps(self, trait: int, count: int, rng: np.random.Generator) -> list[RegimeMap]:
        return [self.spec.space.as_map(trait, history) for history in self._histories(count, rng)]

    def change_table(self, rng: np.random.Generator) -> pd.DataFrame:
        """The number of changes from each state to each other, and of any kind, in each measured trait."""
        space, traits, rows, names = self.spec.space, range(len(self.spec.traits)), [], []
        counts: Sequence[list[np.ndarray]] = [
            [space.count_changes(trait, history) for trait in traits]
            for history in self._histories(len(self.place), rng)
        ]
        for trait, own in zip(space.traits, map(np.array, zip(*counts, strict=True)), strict=False):
            pairs = list(itertools.permutations(range(len(trait.levels)), 2))
            rows += [*(own[:, a, b] for a, b in pairs), own.sum(axis=(1, 2))]
            names += [*((trait.name, trait.levels[a], trait.levels[b]) for a, b in pairs), (trait.name, "any", "any")]
        return describe(np.transpose(rows), pd.MultiIndex.from_tuples(names, names=["trait", "from", "to"]))


def draws_to_use(spec: MarkovSpec, most: int) -> int:
    """Fewer on huge trees, where the rates are well known and each draw is costly."""
    return int(np.clip(2_000_000 // spec.layout.n_nodes, min(40, most), most))
