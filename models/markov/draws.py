"""The draws of a Markov model, for a tree of height 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phylocause.graphs.layout import Layout
from phylocause.models.markov.spec import MarkovSpec


@dataclass(frozen=True, eq=False)
class MarkovDraws:
    spec: MarkovSpec
    rates: np.ndarray  # [chain, draw, (tree, and any event's clade), rate]
    place: np.ndarray  # [chain, draw]: the node below the event, or 0
    probability: np.ndarray  # by node: the mean of each draw's conditional probability of the event
    log_likelihood: np.ndarray
    thinning: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.place.shape

    @property
    def diverging(self) -> np.ndarray:
        return ~np.isfinite(self.log_likelihood)

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        flat = self.rates.reshape(*self.shape, -1)
        return {parameter.key: flat[..., i] for i, parameter in enumerate(self.spec.parameters)}

    @cached_property
    def in_units(self) -> dict[str, np.ndarray]:
        values = {key: value / self.spec.layout.height for key, value in self.values.items()}
        return values | ({"n_events": (self.place > 0).astype(int)} if self.spec.has_events else {})

    @property
    def flat(self) -> tuple[np.ndarray, np.ndarray]:
        """The rates and the place, by draw."""
        return self.rates.reshape(-1, *self.rates.shape[2:]), self.place.ravel()

    @cached_property
    def prevailing(self) -> np.ndarray:
        return prevailing(self.spec.layout, *self.flat)


def prevailing(layout: Layout, rates: np.ndarray, place: np.ndarray) -> np.ndarray:
    """By draw, the rates that rule most of the tree. An event near the root can put those inside its clade."""
    before = np.append(0.0, np.cumsum(layout.branches.share))
    is_inside = (place > 0) & (before[place + 2 * layout.size[place] - 1] - before[place] > 0.5)
    return rates[np.arange(len(place)), is_inside.astype(int)]
