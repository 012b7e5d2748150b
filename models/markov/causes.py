"""The discrete causes of continuous traits, as Markov traits."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from phylocause.graphs.errors import InputError
from phylocause.graphs.layout import Layout
from phylocause.inference.markov.likelihood import TREE
from phylocause.inference.parsimony import parsimony
from phylocause.models.markov.spec import MarkovSpec
from phylocause.models.markov.states import StateSpace, joint_space
from phylocause.models.markov.structures import (
    Structure,
    joint_structure,
    rate_parameters,
    read_structure,
    total_length,
)
from phylocause.models.priors import Parameter
from phylocause.models.variables import Factor

# Of the tree's height: room for a change between species at distance zero.
_SHORTEST_TIP = 1e-9


@dataclass(frozen=True, eq=False)
class Character:
    space: StateSpace
    structure: Structure
    rates: tuple[Parameter, ...]
    redraws: bool  # at events

    @property
    def factors(self) -> tuple[Factor, ...]:
        return self.space.traits

    @cached_property
    def least_changes(self) -> int:
        return parsimony(self.space.layout.branches, self.space.allowed)[0]

    @cached_property
    def origins(self) -> np.ndarray:
        """By node, the chance that its branch ends in another state than it starts in.

        It is taken from the character alone, under equal rates that would give its least number of changes.
        """
        k, n_nodes = len(self.space.labels), self.space.layout.n_nodes
        rate = max(self.least_changes, 1) / total_length(self.space.layout) / (k - 1)
        own = self.space.smoothed(np.full((k, k), rate)).characters
        kept = (own.start[TREE] * own.chance[TREE, :: k + 1, :n_nodes].T * own.inside[TREE]).sum(axis=1)
        return np.where(self.space.layout.branches.share > 0, np.clip(1 - kept, 0.0, 1.0), 0.0)

    @property
    def generous_rate(self) -> float:
        """Ten times what its least number of changes and its prior together would suggest."""
        return 10 * (self.least_changes + len(self.space.allowed) ** 0.5) / total_length(self.space.layout)

    @cached_property
    def room(self) -> np.ndarray:
        """By node, the most changes that a sampled history may have on its branch."""
        expected = self.generous_rate * self.space.layout.branches.length
        return (expected + 4 * np.sqrt(expected)).astype(np.int64) + len(self.space.labels) + 2


def read_cause(layout: Layout, factor: Factor, options: Mapping[str, Any]) -> Character:
    """Its rates are a nuisance, so beyond three states they are equal by default."""
    _require_plain([options])
    roomy = _with_room(layout)
    space = joint_space(roomy, [factor], [options.get("root", "equal")])
    own = read_structure(factor, options.get("rates") or ("equal" if len(factor.levels) > 3 else None))
    structure = joint_structure([factor], [own], [[]])
    space.require_possible(structure.matrix(np.ones(len(structure.labels))))
    rates = tuple(rate_parameters(layout, structure.labels))
    return Character(space, structure, rates, options.get("events", True) is not False)


def joint_cause(spec: MarkovSpec) -> Character:
    _require_plain([spec.dag.nodes[trait.name] for trait in spec.traits])
    space = dataclasses.replace(spec.space, layout=_with_room(spec.layout))
    return Character(space, spec.structure, tuple(spec.rates), spec.has_events)


def _require_plain(options: Sequence[Mapping[str, Any]]) -> None:
    if any(own.get("rate_classes", 1) != 1 or own.get("root") in ("stationary", "fitzjohn") for own in options):
        raise InputError(
            "Beside continuous traits, a discrete one can have no hidden `rate_classes`, and needs fixed weights at "
            "its `root`. Remove those options."
        )


def _with_room(layout: Layout) -> Layout:
    length = np.where(layout.branches.second > 0, 0.0, _SHORTEST_TIP).clip(layout.branches.length)
    return dataclasses.replace(layout, branches=layout.branches._replace(length=length))
