"""The likelihood of each discrete cause, given a chain's rates and events."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phylocause.graphs.layout import Branches, Layout
from phylocause.inference.jit import Pinned, inline, shared, unpin
from phylocause.inference.markov.passes import Characters, new_characters, upward
from phylocause.inference.markov.transitions import Series, fill_transitions, new_series
from phylocause.models.markov.causes import Character


class Discrete(NamedTuple):
    """Characters of any sizes, padded to the largest."""

    address: int  # of `_refresh`, compiled
    branches: Branches
    characters: Characters
    series: Series
    rate_of: np.ndarray  # [character, from, to]: the number of its rate within its block of scalars, or negative
    rates: np.ndarray  # [character, from, to]
    loaded: np.ndarray  # the same, as the transition matrices now have them


@inline
def load_rates(discrete: Discrete, c: int, log_rates: np.ndarray) -> None:
    for i in range(discrete.rate_of.shape[1]):
        for j in range(discrete.rate_of.shape[2]):
            number = discrete.rate_of[c, i, j]
            discrete.rates[c, i, j] = math.exp(log_rates[number]) if number >= 0 else 0.0


def _refresh(pinned: Pinned, c: int) -> float:
    discrete = unpin(pinned)
    k, rates, is_stale = discrete.characters.size[c], discrete.rates[c], False
    for i in range(k):
        for j in range(k):
            is_stale |= rates[i, j] != discrete.loaded[c, i, j]
            discrete.loaded[c, i, j] = rates[i, j]
    if is_stale:
        fill_transitions(discrete.branches.length, rates, k, discrete.series, discrete.characters.chance[c])
    return upward(discrete.branches, discrete.characters, c)


def new_discrete(layout: Layout, causes: Sequence[Character], events: np.ndarray) -> Discrete:
    k = max((len(cause.space.labels) for cause in causes), default=1)
    characters, index = new_characters(events, len(causes), k), np.full((len(causes), k, k), -1)
    for c, cause in enumerate(causes):
        own = characters.size[c] = len(cause.space.labels)
        characters.redraws[c], characters.root[c, :own] = cause.redraws, cause.space.root_weights
        characters.inside[c, layout.branches.tip_nodes, :own] = cause.space.allowed
        index[c, :own, :own] = cause.structure.index
    branches, series = (causes[0].space.layout if causes else layout).branches, new_series(layout.n_nodes, k)
    discrete = Discrete(0, branches, characters, series, index, np.zeros(index.shape), np.full(index.shape, np.nan))
    return discrete._replace(address=shared(_refresh, discrete)) if causes else discrete
