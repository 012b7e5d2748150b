"""The Markov core as PyTensor operations.

Their own vectors are the states that each tip allows, and two rate matrices for a tree of height 1, both flattened.
`settings` is the root's rule, the chance of a clade with the second rates, and the root's weights.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply, Variable

from phylocause.inference.jit import call_shared, kernel, named_address, pin
from phylocause.inference.markov.histories import choose, draw_states
from phylocause.inference.markov.likelihood import CLADE, GRADIENT, SMOOTH, VALUE, Pruning, new_pruning, perform_address
from phylocause.models.distributions.core_op import CoreOp, Inputs, unpack

_name_address, _address = named_address("phylocause_markov")


@kernel
def prepare(inputs: Inputs) -> Pruning:
    """The tips that the variable does not cover are missing."""
    indices, reals, tips, allowed, rates, events, settings = inputs
    branches, k = unpack(indices, reals), len(settings) - 2
    pruning = new_pruning(branches, k, int(settings[0]), settings[1])
    characters = pruning.characters
    for node in range(len(events)):
        characters.events[node] = events[node] != 0
    for c in range(len(characters.size)):
        characters.redraws[c] = True
        for i in range(k):
            characters.root[c, i] = settings[2 + i]
            for index in range(len(tips)):
                characters.inside[c, branches.tip_nodes[tips[index]], i] = allowed[index * k + i]
            for j in range(k):
                pruning.rates[c, i, j] = rates[(c * k + i) * k + j]
    return pruning


@kernel
def _run(inputs: Inputs, job: int) -> np.ndarray:
    """The log likelihood, its gradient, or with SMOOTH a draw.

    For a draw, the states' vector holds uniform numbers: two for each node, and one that places the clade.
    """
    indices, reals, tips, numbers, rates, events, settings = inputs
    pruning = prepare((indices, reals, tips[:0] if job == SMOOTH else tips, numbers, rates, events, settings))
    branches, owner = pruning.branches, np.zeros(len(events), np.int64)
    if job == SMOOTH and numbers[-1] < settings[1]:
        place = choose(branches.share, len(owner), numbers[-1] / settings[1])
        pruning.characters.events[place], owner[place] = 1, CLADE
        for node in range(place + 1, len(owner)):
            owner[node] = owner[branches.parent[node]]
    value = call_shared(_address(), pin(pruning), job)
    if job != SMOOTH:
        return pruning.gradient.ravel() if job == GRADIENT else np.full(1, value)
    states, draw = draw_states(branches, pruning.characters, owner, numbers[:-1].reshape(2, -1)), np.empty(len(tips))
    for index in range(len(tips)):
        draw[index] = states[1, branches.tip_nodes[tips[index]]]
    return draw


class _MarkovOp(CoreOp):
    @property
    def compute(self) -> Any:
        _name_address(perform_address())
        return _run


class MarkovDensity(_MarkovOp):
    gufunc_signature = "(i),(r),(n),(a),(q),(m),(s)->()"
    job = VALUE

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[index == 4] for index in range(7)]

    def pullback(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], cotangents: Sequence[Variable]
    ) -> list[Any]:
        gradient = pt.mul(MarkovGradient()(*inputs), cotangents[0])
        return [gradient if index == 4 else DisconnectedType()() for index in range(7)]


class MarkovGradient(_MarkovOp):
    gufunc_signature = "(i),(r),(n),(a),(q),(m),(s)->(q)"
    job = GRADIENT

    def infer_shape(self, *arguments: Any) -> list[tuple[Variable]]:
        return [arguments[-1][4]]


class MarkovSimulate(_MarkovOp):
    gufunc_signature = "(i),(r),(n),(a),(q),(m),(s)->(n)"
    job = SMOOTH

    def infer_shape(self, *arguments: Any) -> list[tuple[Variable]]:
        return [arguments[-1][2]]
