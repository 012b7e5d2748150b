"""Many characters under Lewis's (2001) Mk model, conditioned on being variable, with equally likely rate classes.

A cell is a set of states held as bits, and 0 where it is missing. Along a branch a character either `stays`, or is
redrawn uniformly. The constant pattern is pruned for each character's own missing cells.
"""

import math
from typing import NamedTuple

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.jit import as_flag, as_index, inline, kernel, routine
from phylocause.inference.markov.passes import Characters, downward, mean_of, overlap, seed_root, upward

CONSTANT, UNINFORMATIVE, INFORMATIVE = range(3)
_MOST_TRIES = 200
_FOLD_EVERY = 8
_LEAST_CHANCE = 1e-14


class Sweep(NamedTuple):
    """Characters that all have k states."""

    cells: np.ndarray  # [character, tip]
    classes: np.ndarray  # filled in: [character, class], the posterior of each
    slopes: np.ndarray  # added to, unless empty: [class, node], the derivative in the chance to stay


class Graft(NamedTuple):
    """One more tip, to be tried at several points of several branches, on stalks of several lengths."""

    cells: np.ndarray  # by character
    nodes: np.ndarray
    above: np.ndarray  # [branch, point, class]: the chance to stay from the branch's start to the point
    below: np.ndarray  # from there to its end
    stalk: np.ndarray  # [class, stalk]
    logs: np.ndarray  # added to: [branch, point, stalk], the log likelihood beyond what `sweep` returns
    weights: np.ndarray  # the same shape, unless empty
    without: np.ndarray  # filled in: [character, branch], the sum of weights over the character's likelihood


@inline
def _set_tips(branches: Branches, characters: Characters, c: int, cells: np.ndarray, is_constant: bool) -> None:
    for tip in range(len(cells)):
        bits = as_index(cells[tip])
        bits = -1 if bits == 0 else 1 if is_constant else bits
        for state in range(characters.size[c]):
            characters.inside[c, branches.tip_nodes[tip], state] = (bits >> state) & 1


@inline
def _same_gaps(a: np.ndarray, b: np.ndarray) -> bool:
    differing = 0
    for tip in range(len(a)):
        differing += (a[tip] == 0) != (b[tip] == 0)
    return differing == 0


@routine
def _chances(
    characters: Characters, first: int, bits: int, graft: Graft, b: int, weights: np.ndarray, out: np.ndarray
) -> None:
    """`out[point, stalk]`: the chance that the new tip is among `bits`, summed over classes by their weights."""
    k, node = characters.size[0], graft.nodes[b]
    for point in range(out.shape[0]):
        for stalk in range(out.shape[1]):
            out[point, stalk] = 0.0
    for r in range(len(graft.stalk)):
        c, both, start, end, count = first + r, 0.0, 0.0, 0.0, 0.0
        for state in range(k):
            if (bits >> state) & 1:
                both += characters.start[c, node, state] * characters.inside[c, node, state]
                start += characters.start[c, node, state]
                end += characters.inside[c, node, state]
                count += 1.0
        mean_start, mean_end = mean_of(characters.start, c, node, k), mean_of(characters.inside, c, node, k)
        for point in range(out.shape[0]):
            above, below = graft.above[b, point, r], graft.below[b, point, r]
            here = above * (below * both + (1.0 - below) * start * mean_end)
            here += (1.0 - above) * mean_start * (below * end + (1.0 - below) * mean_end * count)
            base, gain = weights[c] * count / k, weights[c] * (here - count / k)
            for stalk in range(out.shape[1]):
                out[point, stalk] += base + gain * graft.stalk[r, stalk]


@routine
def _try_graft(
    characters: Characters, graft: Graft, index: int, weights: np.ndarray, product: np.ndarray, work: np.ndarray
) -> None:
    seen, constant = work[0], work[1]
    for b in range(len(graft.nodes)):
        _chances(characters, as_index(0), as_index(graft.cells[index]), graft, b, weights, seen)
        _chances(characters, as_index(len(graft.stalk)), as_index(1), graft, b, weights, constant)
        for point in range(seen.shape[0]):
            for stalk in range(seen.shape[1]):
                ratio = max(seen[point, stalk], _LEAST_CHANCE) / max(1.0 - constant[point, stalk], _LEAST_CHANCE)
                product[b, point, stalk] *= ratio
                seen[point, stalk] = ratio
        if len(graft.weights):
            for point in range(seen.shape[0]):
                for stalk in range(seen.shape[1]):
                    graft.without[index, b] += graft.weights[b, point, stalk] / seen[point, stalk]


@routine
def _fold(product: np.ndarray, logs: np.ndarray) -> None:
    for b in range(logs.shape[0]):
        for point in range(logs.shape[1]):
            for stalk in range(logs.shape[2]):
                logs[b, point, stalk] += math.log(product[b, point, stalk])
                product[b, point, stalk] = 1.0


@kernel
def sweep(branches: Branches, characters: Characters, job: Sweep, graft: Graft) -> float:
    """The log likelihood. `characters` holds each class twice: for the data, and then for the constant pattern."""
    n_classes, k, total, grafted = len(characters.size) // 2, characters.size[0], 0.0, 0
    logs, weights = np.empty(2 * n_classes), np.empty(2 * n_classes)
    product, work = np.ones(graft.logs.shape), np.empty((2, graft.logs.shape[1], graft.logs.shape[2]))
    for index in range(len(job.cells)):
        is_grafted = graft.cells[index] > 0
        is_known = index > 0 and _same_gaps(job.cells[index], job.cells[index - 1])
        is_known = is_known and is_grafted == (graft.cells[index - 1] > 0)
        for c in range(n_classes if is_known else 2 * n_classes):
            _set_tips(branches, characters, c, job.cells[index], c >= n_classes)
            logs[c] = upward(branches, characters, as_index(c))
            if is_grafted or len(job.slopes):
                seed_root(characters, c, 1.0)
                downward(branches, characters, as_index(c), as_flag(False))
        highest, seen, variable = -math.inf, 0.0, 1.0
        for r in range(n_classes):
            highest = max(highest, logs[r])
        for r in range(n_classes):
            weights[r], weights[n_classes + r] = (
                math.exp(logs[r] - highest),
                k * math.exp(logs[n_classes + r]) / n_classes,
            )
            seen, variable = seen + weights[r], variable - weights[n_classes + r]
        for r in range(n_classes):
            job.classes[index, r] = weights[r] = weights[r] / seen
        variable = 1.0 if is_grafted else max(variable, _LEAST_CHANCE)
        total += highest + math.log(seen / n_classes / variable)
        for c in range(2 * n_classes if len(job.slopes) else 0):
            weight, slopes = weights[c] / (1.0 if c < n_classes else variable), job.slopes[c % n_classes]
            for node in range(len(slopes)):
                redrawn = k * mean_of(characters.start, c, node, k) * mean_of(characters.inside, c, node, k)
                slopes[node] += weight * (overlap(characters.start, characters.inside, c, node, k) - redrawn)
        if is_grafted:
            _try_graft(characters, graft, index, weights, product, work)
            grafted += 1
        if (is_grafted and grafted % _FOLD_EVERY == 0) or index == len(job.cells) - 1:
            _fold(product, graft.logs)
    return total


@kernel
def lone_states(branches: Branches, is_scored: np.ndarray, stay: np.ndarray, k: int) -> np.ndarray:
    """[character, class, j]: the chance that j scored tips each have a state of their own, and the rest have state 0.

    By symmetry a message needs three values for each j, the size of a given set of lone states below: where the
    node has state 0, one of that set, or another. Divided by j!, (j - 1)! and j!, those of two children convolve.
    """
    found, n_nodes = np.empty((len(is_scored), len(stay), k)), len(branches.parent)
    zero, lone, other = np.empty((n_nodes, k)), np.empty((n_nodes, k)), np.empty((n_nodes, k))
    for c in range(len(is_scored)):
        for r in range(len(stay)):
            for node in range(n_nodes - 1, -1, -1):
                first, second, sets = node + 1, as_index(branches.second[node]), 1.0
                is_seen = is_scored[c, branches.tip[node]]
                for j in range(k):
                    a, b, d = 0.0, 0.0, 0.0
                    if not second:
                        a, b, d = 1.0 * (j == 0), 1.0 * (j == 1 and is_seen), 1.0 * (j == 0 and not is_seen)
                    for i in range(j + 1 if second else 0):
                        a += zero[first, i] * zero[second, j - i]
                        b += lone[first, i] * other[second, j - i] + other[first, i] * lone[second, j - i]
                        d += other[first, i] * other[second, j - i]
                    mean, kept = (a + b + (k - 1 - j) * d) / k, stay[r, node]
                    zero[node, j] = kept * a + (1.0 - kept) * mean
                    lone[node, j] = kept * b + (1.0 - kept) * mean * j
                    other[node, j] = kept * d + (1.0 - kept) * mean
                    found[c, r, j], sets = sets * mean, sets * (k - 1 - j)
    return found


@inline
def _kind(cells: np.ndarray) -> int:
    """Informative, in the sense of parsimony, means that two states each occur twice."""
    common, once, twice = -1, 0, 0
    for tip in range(len(cells)):
        bits = as_index(cells[tip])
        common &= bits if bits else -1
        bits = 0 if bits & (bits - 1) else bits
        twice |= once & bits
        once |= bits
    return CONSTANT if common else INFORMATIVE if twice & (twice - 1) else UNINFORMATIVE


@kernel
def redraw(
    reach: np.ndarray, spans: np.ndarray, like: np.ndarray, k: np.ndarray, pace: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """New characters, each with the gaps, the sizes of cell and the kind of one in `like[character, tip]`.

    Redraws fall at each character's `pace` along the branches laid end to end, parents first, so that the cost
    follows their number. `reach` is where each branch ends, and `spans` has its first tip and the one past its last.
    A character stays as it was if no try is of its kind, which leaves its distribution exact.
    """
    drawn, tips = like.copy(), np.empty(like.shape[1], np.uint32)
    for c in range(len(like)):
        kind, old = _kind(like[c]), like[c]
        for _ in range(_MOST_TRIES if kind != CONSTANT else 0):
            node, count = 0, 0
            while node < len(reach):
                state, below = 1 << int(rng.random() * k[c]), tips[spans[node, 0] : spans[node, 1]]
                for tip in range(len(below)):
                    below[tip] = state
                position, beyond, count = reach[node] + rng.standard_exponential() / pace[c], len(reach), count + 1
                node += 1
                while node < beyond:
                    middle = (node + beyond) // 2
                    node, beyond = (middle + 1, beyond) if reach[middle] <= position else (node, middle)
            if count == 1:
                continue
            for tip in range(len(tips)):
                further = as_index(old[tip]) & (as_index(old[tip]) - 1)
                while further:
                    state = 1 << int(rng.random() * k[c])
                    if not state & tips[tip]:
                        tips[tip], further = tips[tip] | state, further & (further - 1)
                tips[tip] *= old[tip] > 0
            if _kind(tips) == kind:
                for tip in range(len(tips)):
                    drawn[c, tip] = tips[tip]
                break
    return drawn
