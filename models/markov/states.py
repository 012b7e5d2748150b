"""The states of one chain on a study's tree, and what given rates say about their past."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Layout
from phylocause.graphs.regimes import RegimeMap, paint_layout
from phylocause.inference.markov.histories import draw_changes, draw_states
from phylocause.inference.markov.likelihood import (
    CLADE,
    FITZJOHN,
    GIVEN,
    SMOOTH,
    STATIONARY,
    TREE,
    VALUE,
    Pruning,
    new_pruning,
    run,
    runnable,
)
from phylocause.models.variables import Factor, find_level

MOST_STATES = 64
# A transition matrix is kept for every branch.
_MOST_CELLS = 150_000_000
_MOST_CHANGES = 10_000_000
ROOT_RULES = {"equal": GIVEN, "stationary": STATIONARY, "fitzjohn": FITZJOHN}


@dataclass(frozen=True, eq=False)
class History:
    states: np.ndarray  # [(start of its branch, end), node]
    changes: np.ndarray  # rows of (node, share of its branch before the change, old state, new state), in order

    @property
    def rows(self) -> np.ndarray:
        """Without the old states, and opening with the root's."""
        return np.vstack([[0, 0.0, self.states[0, 0]], self.changes[:, [0, 1, 3]]])


@dataclass(frozen=True, eq=False)
class StateSpace:
    """Rates are for a tree of height 1. Where there are two matrices, the second rules the clade below `place`."""

    layout: Layout
    traits: tuple[Factor, ...]
    level_of: np.ndarray  # [trait, state]
    labels: tuple[str, ...]
    root_rule: int
    root_weights: np.ndarray

    def __post_init__(self) -> None:
        check_size(self.layout, self.traits, len(self.labels))

    @cached_property
    def allowed(self) -> np.ndarray:
        return np.all([trait.allowed[:, levels] for trait, levels in zip(self.traits, self.level_of, strict=True)], 0)

    def pruning(self, event_chance: float = 0.0) -> Pruning:
        pruning = new_pruning(self.layout.branches, len(self.labels), self.root_rule, float(event_chance))
        pruning.characters.inside[:, self.layout.branches.tip_nodes] = self.allowed
        pruning.characters.root[:] = self.root_weights
        return runnable(pruning)

    def unobserved(self) -> "StateSpace":
        traits = tuple(dataclasses.replace(trait, allowed=np.ones_like(trait.allowed)) for trait in self.traits)
        return dataclasses.replace(self, traits=traits)

    def require_possible(self, rates: np.ndarray) -> None:
        pruning, layout = self.pruning(), self.layout
        pruning.rates[TREE] = rates
        if run(pruning, VALUE) > -math.inf:
            return
        names = " and ".join(f"'{trait.name}'" for trait in self.traits if trait.observed.any())
        for group in layout.coincident_tips(np.ones(len(layout.tips), bool)):
            if not self.allowed[group].all(axis=0).any():
                raise InputError(
                    f"{listing(layout.tips[tip] for tip in group)} are at distance zero, yet differ in {names}, so no "
                    "change can separate them. Give those branches a length, or keep one species of the group."
                )
        raise InputError(f"The states of {names} cannot all arise from that root by those changes. Allow more.")

    def smoothed(self, rates: np.ndarray, place: int = 0, events: Any = None) -> Pruning:
        """Both passes. The state is redrawn on the branches of `events`, which by default is `place` alone."""
        pruning = self.pruning(0.5 * bool(place))
        pruning.rates[:], pruning.characters.redraws[:] = rates, True
        pruning.characters.events[[place] * bool(place) if events is None else events] = 1
        run(pruning, SMOOTH)
        return pruning

    def _owners(self, place: int) -> np.ndarray:
        owner = np.full(self.layout.n_nodes, TREE)
        owner[place : place + 2 * self.layout.size[place] - 1] = CLADE if place else TREE
        return owner

    def marginals(self, rates: np.ndarray, place: int = 0, events: Any = None) -> np.ndarray:
        """[node, state], given all the tips."""
        own, rows = (
            self.smoothed(rates, place, events).characters,
            (self._owners(place), np.arange(self.layout.n_nodes)),
        )
        weights = (own.outside[rows] * own.inside[rows])[self.layout.host]
        return weights / weights.sum(axis=1, keepdims=True)

    def draw_states(
        self, rates: np.ndarray, rng: np.random.Generator, place: int = 0, events: Any = None
    ) -> np.ndarray:
        """At the end of each branch. A clade with rates of its own can go without a redraw only if no tip is known."""
        characters, owner = self.smoothed(rates, place, events).characters, self._owners(place)
        return draw_states(self.layout.branches, characters, owner, rng.random((2, len(owner))))[1]

    def draw_history(self, rates: np.ndarray, rng: np.random.Generator, place: int = 0, events: Any = None) -> History:
        pruning, owner, branches = self.smoothed(rates, place, events), self._owners(place), self.layout.branches
        if pruning.rates.sum(axis=2).max() * branches.length.sum() > _MOST_CHANGES:
            raise InputError(f"These rates would make over {_MOST_CHANGES:,} changes, too many to draw. Lower them.")
        states = draw_states(branches, pruning.characters, owner, rng.random((2, len(owner))))
        before = np.append(states[0, 0], states[1, branches.parent[1:]])
        redrawn = np.flatnonzero(before != states[0])
        parts = [np.column_stack([redrawn, 0.0 * redrawn, before[redrawn], states[0, redrawn]])]
        for c, chance in enumerate(pruning.characters.chance):
            parts.append(
                draw_changes(branches.length, pruning.rates[c], chance, states, np.flatnonzero(owner == c), rng)
            )
        changes = np.concatenate(parts)
        return History(states, changes[np.lexsort((changes[:, 1], changes[:, 0]))])

    def given(self, known: Mapping[str, np.ndarray]) -> "StateSpace":
        """With more known: by trait, each species' level, or NaN."""
        traits = []
        for trait in self.traits:
            is_other = abs(known[trait.name][:, None] - np.arange(len(trait.levels))) > 0
            traits.append(dataclasses.replace(trait, allowed=trait.allowed & ~is_other))
        return dataclasses.replace(self, traits=tuple(traits))

    def find(self, trait: str | None) -> int:
        """The number of the trait with that name or column. One measured trait needs no naming."""
        measured = [own.name for own in self.traits if own.observed.any()]
        wanted = measured[0] if trait is None and len(measured) == 1 else trait
        found = [number for number, own in enumerate(self.traits) if wanted in (own.name, own.column)]
        if not found:
            problem = "Say which trait you mean" if trait is None else f"There is no trait '{trait}' here"
            raise InputError(f"{problem}. Choose from {listing(own.name for own in self.traits)}.")
        return found[0]

    def by_level(self, trait: int, weights: np.ndarray) -> np.ndarray:
        """Sum weights over the states, which are the last axis, into one trait's levels."""
        return weights @ np.eye(len(self.traits[trait].levels))[self.level_of[trait]]

    def count_changes(self, trait: int, history: History) -> np.ndarray:
        """[from, to], by level."""
        counts = np.zeros((len(self.traits[trait].levels),) * 2, np.int64)
        np.add.at(counts, tuple(self.level_of[trait][history.changes[:, 2:].astype(int)].T), 1)
        counts.flat[:: len(counts) + 1] = 0
        return counts

    def as_map(self, trait: int, history: History) -> RegimeMap:
        names = np.array(self.traits[trait].levels, object)[self.level_of[trait]]
        changes = [(int(node), share, names[int(new)]) for node, share, _, new in history.changes.tolist()]
        return paint_layout(self.layout, names[history.states[0, 0]], changes)


def check_size(layout: Layout, traits: Sequence[Factor], k: int, most: int = MOST_STATES) -> None:
    most = min(most, math.isqrt(_MOST_CELLS // layout.n_nodes))
    if k > most:
        names = " and ".join(f"'{trait.name}' ({len(trait.levels):,})" for trait in traits) or "The chain"
        raise InputError(
            f"{names} would need {k:,} {'joint ' * (len(traits) > 1)}states, and the limit here is {most}. Merge some."
        )


def joint_space(layout: Layout, traits: Sequence[Factor], roots: Sequence[Any]) -> StateSpace:
    """Every combination of the traits' levels, with the last changing fastest."""
    check_size(layout, traits, math.prod(len(trait.levels) for trait in traits))
    level_of = np.array(list(itertools.product(*(range(len(trait.levels)) for trait in traits)))).T
    labels = tuple(map("&".join, itertools.product(*(trait.levels for trait in traits))))
    rules, weights = zip(
        *(read_root(t.name, t.levels, root) for t, root in zip(traits, roots, strict=True)), strict=True
    )
    if len(set(rules)) > 1:
        raise InputError("A 'stationary' or 'fitzjohn' root is that of all the traits together. Give it for each.")
    joint = np.prod([own[levels] for own, levels in zip(weights, level_of, strict=True)], axis=0)
    return StateSpace(layout, tuple(traits), level_of, labels, rules[0], joint)


def read_root(name: str, states: tuple[str, ...], root: Any) -> tuple[int, np.ndarray]:
    """A rule's name, one state, or a weight for each of some states."""
    if isinstance(root, str) and root.strip().lower() in ROOT_RULES:
        return ROOT_RULES[root.strip().lower()], np.full(len(states), 1 / len(states))
    weights = np.zeros(len(states))
    try:
        for state, weight in root.items() if isinstance(root, Mapping | pd.Series) else [(root, 1.0)]:
            weights[find_level(name, states, state)] = weight
    except ValueError as error:
        raise InputError(f"{error} `root` is {listing(ROOT_RULES)}, a state, or a weight for each state.") from None
    if not (weights >= 0).all() or not 0 < weights.sum() < math.inf:
        raise InputError(f"The root's weights for '{name}' cannot be negative, or all zero. Correct them.")
    return GIVEN, weights / weights.sum()


def ancestor_table(layout: Layout, levels: Sequence[str], probabilities: np.ndarray) -> pd.DataFrame:
    """A row for each split of the tree, from an array of [node, level]. A state "age" is "age (state)"."""
    names, nodes, columns = layout.ancestors
    headings = [f"{level} (state)" if level in columns else level for level in levels]
    table = pd.DataFrame(probabilities[nodes], pd.Index(names, name="node"), headings)
    return pd.concat([table, pd.DataFrame(columns, table.index)], axis=1)


def tip_table(layout: Layout, levels: Sequence[str], probabilities: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(probabilities[layout.branches.tip_nodes], pd.Index(layout.tips, name="species"), list(levels))
    return table.iloc[np.argsort(layout.order)]
