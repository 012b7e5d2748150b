"""Draws of a character's history given its tips: a state at each node, and the changes along each branch.

Changes are drawn by uniformisation (Hobolth & Stone 2009), which needs no rejection however unlikely they are.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from phylocause.graphs.layout import Branches
from phylocause.inference.jit import as_index, inline, kernel, routine
from phylocause.inference.markov.passes import Characters, is_filler, is_redrawn
from phylocause.inference.markov.transitions import fastest_exit, multiply, uniformise


class Steps(NamedTuple):
    """The chain as steps at one steady pace, of which some change nothing."""

    powers: np.ndarray  # [number of steps, from * k + to]
    pace: np.ndarray  # that pace, and the number of powers that are filled in
    weights: np.ndarray  # scratch, by state


@register_jitable
def most_steps(expected: float) -> int:
    return int(expected + 8.0 * math.sqrt(expected)) + 16


@register_jitable
def new_steps(k: int, expected: float) -> Steps:
    """With room for branches on which up to this many steps are expected."""
    return Steps(np.empty((most_steps(expected) + k, k * k)), np.zeros(2), np.empty(k))


@routine
def fill_steps(rates: np.ndarray, k: int, longest: float, steps: Steps) -> None:
    powers, pace = steps.powers, max(fastest_exit(rates, k), 1e-100)
    steps.pace[0], steps.pace[1] = pace, min(most_steps(pace * longest) + k, len(powers))
    uniformise(rates, k, 1.0 / pace, powers[1])
    for entry in range(k * k):
        powers[0, entry] = 1.0 if entry % (k + 1) == 0 else 0.0
    for n in range(2, int(steps.pace[1])):
        multiply(powers[n - 1], powers[1], k, 1.0, powers[n])


@inline
def choose(weights: np.ndarray, k: int, uniform: float) -> int:
    total, chosen = 0.0, as_index(0)
    for state in range(k):
        total += weights[state]
    total *= uniform
    for state in range(k):
        if weights[state] > 0.0 and total >= 0.0:
            chosen, total = as_index(state), total - weights[state]
    return chosen


@routine
def draw_path(
    steps: Steps, k: int, ends: tuple[int, int], time: float, chance: float, path: np.ndarray, rng: np.random.Generator
) -> int:
    """Changes that join two states, of this `chance`, as rows of (share of the branch before it, new state).

    Returns their number, though `path` takes only as many as it has room for.
    """
    (state, end), powers, expected = ends, steps.powers, steps.pace[0] * time
    left, log_poisson, count = rng.random() * chance, -expected, 0
    for n in range(int(steps.pace[1])):
        if powers[n, state * k + end] > 0.0:
            count, left = n, left - math.exp(log_poisson) * powers[n, state * k + end]
            if left < 0.0:
                break
        log_poisson += math.log(expected / (n + 1))
    position, changes = 0.0, 0
    for remaining in range(count, 0, -1):
        position += (1.0 - position) * -math.expm1(-rng.standard_exponential() / remaining)
        for other in range(k):
            steps.weights[other] = powers[1, state * k + other] * powers[remaining - 1, other * k + end]
        new = choose(steps.weights, k, rng.random())
        if new != state:
            if changes < len(path):
                path[changes, 0], path[changes, 1] = position, new
            state, changes = new, changes + 1
    return changes


@routine
def fill_states(
    branches: Branches, characters: Characters, owner: np.ndarray, uniforms: np.ndarray, states: np.ndarray
) -> None:
    """After an upward pass, draw `states[(start, end), node]`. Each node follows the character that owns it."""
    for node in range(len(owner)):
        c = owner[node]
        k, weights, chance = characters.size[c], characters.outside[c, node], characters.chance[c]
        start = states[1, branches.parent[node]]
        if not node or is_redrawn(characters, c, node):
            for i in range(k):
                weights[i] = 0.0
                for j in range(k):
                    weights[i] += chance[i * k + j, node] * characters.inside[c, node, j]
                weights[i] *= 1.0 if node else characters.root[c, i]
            start = choose(weights, k, uniforms[0, node])
        for j in range(k):
            weights[j] = chance[start * k + j, node] * characters.inside[c, node, j]
        states[0, node] = start
        states[1, node] = start if is_filler(branches, node) else choose(weights, k, uniforms[1, node])


@kernel
def draw_states(branches: Branches, characters: Characters, owner: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    states = np.zeros((2, len(owner)), np.int64)
    fill_states(branches, characters, owner, uniforms, states)
    return states


@kernel
def draw_changes(
    length: np.ndarray,
    rates: np.ndarray,
    chance: np.ndarray,
    states: np.ndarray,
    nodes: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The changes on some branches, given their ends: rows of (node, share of its branch before it, old, new)."""
    k, longest, total = len(rates), 0.0, 0
    for node in nodes:
        longest = max(longest, length[node])
    steps = new_steps(k, fastest_exit(rates, k) * longest)
    fill_steps(rates, k, longest, steps)
    path, rows = np.empty((len(steps.powers), 2)), np.empty((len(steps.powers), 4))
    for node in nodes:
        old, end = states[0, node], states[1, node]
        count = draw_path(steps, k, (old, end), length[node], chance[old * k + end, node], path, rng)
        if total + count > len(rows):
            rows = np.concatenate((rows, rows))
        for change in range(count):
            rows[total, 0], rows[total, 1], rows[total, 2], rows[total, 3] = node, path[change, 0], old, path[change, 1]
            old, total = int(path[change, 1]), total + 1
    return rows[:total]
