"""The Gaussian core as PyTensor operations.

Their own vectors are a value and a noise variance for each tip. `settings` is (process, sigma, shape, jump ratio) for a
tree of height 1, and then perhaps the variance of a further jump on each branch, over sigma**2.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply, Variable

from phylocause.graphs.layout import Branches
from phylocause.inference.gaussian.passes import (
    D_JUMP,
    D_KEEP,
    D_STATE,
    D_VARIANCE,
    Traits,
    draw_states,
    new_traits,
    smooth,
    upward,
)
from phylocause.inference.jit import as_index, kernel
from phylocause.models.distributions.core_op import CoreOp, Inputs, unpack
from phylocause.models.processes import add_jumps, branch_step, fill_steps


@kernel
def load(
    branches: Branches,
    traits: Traits,
    k: int,
    tips: np.ndarray,
    value: np.ndarray,
    noise: np.ndarray,
    settings: np.ndarray,
) -> None:
    """Put one variable's inputs into trait k. The tips that it does not cover are missing."""
    fill_steps(branches, traits, k, int(settings[0]), settings[1], settings[2], settings[3])
    add_jumps(traits, k, settings[1] ** 2, settings[4:])
    for tip in range(len(branches.tip_nodes)):
        traits.noise[k, tip] = np.inf
    for index in range(len(tips)):
        traits.value[k, tips[index]], traits.noise[k, tips[index]] = value[index], noise[index]


@kernel
def _prepare(inputs: Inputs) -> tuple[Branches, Traits]:
    indices, reals, tips, value, noise, events, settings = inputs
    branches = unpack(indices, reals)
    traits = new_traits(branches, 1)
    for node in range(len(events)):
        traits.events[node] = events[node] != 0
    load(branches, traits, as_index(0), tips, value, noise, settings)
    return branches, traits


@kernel
def _log_density(inputs: Inputs, job: int) -> np.ndarray:
    branches, traits = _prepare(inputs)
    return np.full(1, upward(branches, traits, as_index(0)))


@kernel
def _gradient(inputs: Inputs, job: int) -> np.ndarray:
    """The derivatives in the values, the noise variances and the settings, end to end."""
    branches, traits = _prepare(inputs)
    table = smooth(branches, traits, as_index(0))[1]
    tips, settings = inputs[2], inputs[6]
    n, sigma, jump_ratio = len(tips), settings[1], settings[3]
    gradient = np.zeros(2 * n + len(settings))
    own = gradient[2 * n :]
    for index in range(n):
        node = branches.tip_nodes[tips[index]]
        gradient[index], gradient[n + index] = -table[D_STATE, node], table[D_VARIANCE, node]
    for node in range(len(branches.parent)):
        unit, _, d_unit, d_keep = branch_step(branches, node, int(settings[0]), settings[2])
        d_jump = table[D_JUMP, node] * traits.events[node] if node else 0.0
        own[1] += 2.0 * sigma * (table[D_VARIANCE, node] * unit + d_jump * jump_ratio)
        own[2] += sigma**2 * table[D_VARIANCE, node] * d_unit + table[D_KEEP, node] * d_keep
        own[3] += sigma**2 * d_jump
        if len(settings) > 4:
            own[1] += 2.0 * sigma * table[D_JUMP, node] * settings[4 + node]
            own[4 + node] = sigma**2 * table[D_JUMP, node]
    return gradient


@kernel
def _simulate(inputs: Inputs, job: int) -> np.ndarray:
    """Here the vector holds standard normals: two for each node, then one for each tip's noise."""
    indices, reals, tips, normals, noise, events, settings = inputs
    branches, traits = _prepare((indices, reals, tips[:0], normals, noise, events, settings))
    n_nodes = len(branches.parent)
    states = draw_states(branches, traits, as_index(0), normals[: 2 * n_nodes].reshape(2, n_nodes))[0]
    draw = np.empty(len(tips))
    for index in range(len(tips)):
        draw[index] = states[branches.tip_nodes[tips[index]]] + np.sqrt(noise[index]) * normals[2 * n_nodes + index]
    return draw


class LogDensity(CoreOp):
    gufunc_signature = "(i),(r),(n),(n),(n),(m),(s)->()"
    compute = staticmethod(_log_density)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False], [False], [False], [True], [True], [False], [True]]

    def pullback(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], cotangents: Sequence[Variable]
    ) -> list[Any]:
        gradient, n = pt.mul(Gradient()(*inputs), cotangents[0]), pt.shape(inputs[3])[0]
        none = DisconnectedType()
        return [none(), none(), none(), gradient[:n], gradient[n : 2 * n], none(), gradient[2 * n :]]


class Gradient(CoreOp):
    gufunc_signature = "(i),(r),(n),(n),(n),(m),(s)->(g)"
    compute = staticmethod(_gradient)

    def infer_shape(self, *arguments: Any) -> list[tuple[Variable]]:
        return [(2 * arguments[-1][2][0] + arguments[-1][6][0],)]


class Simulate(CoreOp):
    gufunc_signature = "(i),(r),(n),(z),(n),(m),(s)->(n)"
    compute = staticmethod(_simulate)

    def infer_shape(self, *arguments: Any) -> list[tuple[Variable]]:
        return [arguments[-1][2]]
