"""Random and regular trees for simulation. Tips are named t1, t2 and so on, in preorder."""

import functools
import math

import numpy as np
from numba.extending import register_jitable

from phylocause.graphs.errors import InputError, check_count
from phylocause.graphs.newick import Nodes
from phylocause.graphs.tree import Tree
from phylocause.inference.jit import kernel

Seed = int | np.random.Generator | None
MAX_LINEAGES = 5_000_000


def star(n_tips: int, *, height: float = 1.0) -> Tree:
    """A tree whose tips all part at the root."""
    _check(n_tips, height)
    return _tree(np.append(np.full(n_tips, n_tips), -1), np.append(np.full(n_tips, float(height)), 0.0), None)


def yule(n_tips: int, *, height: float | None = 1.0, seed: Seed = None) -> Tree:
    """A pure-birth tree, scaled to `height`. With `height=None` the birth rate is 1."""
    return birth_death(n_tips, birth=1.0, death=0.0, height=height, seed=seed)


def as_tree(tree: Tree | int, rng: np.random.Generator) -> Tree:
    """Simulators take a tree, or the number of tips of a new Yule tree."""
    if not isinstance(tree, Tree | int | np.integer):
        raise InputError(f"Expected a Tree or a number of tips, not {type(tree).__name__}. A study has study.tree.")
    return tree if isinstance(tree, Tree) else yule(tree, seed=rng)


def birth_death(
    n_tips: int,
    *,
    birth: float = 1.0,
    death: float = 0.5,
    fossils: bool = False,
    height: float | None = None,
    seed: Seed = None,
) -> Tree:
    """A constant-rate birth-death tree with `n_tips` living tips.

    The clade is seen at a random moment at which it has `n_tips` species, which is to put a flat prior on its age
    (Gernhard 2008, J. Theor. Biol. 253:769). With `fossils`, each lineage that died is a further tip. The root is the
    common ancestor of the tips. Time is in the units of the rates, unless `height` rescales it.
    """
    _check(n_tips, height)
    if not (0 < birth < math.inf and 0 <= death <= birth):
        raise InputError(f"Rates need birth > 0 and 0 <= death <= birth, but birth is {birth} and death is {death}.")
    rng = np.random.default_rng(seed)
    parent, time = _complete(n_tips, birth, death, rng) if fossils else _reconstructed(n_tips, birth, death, rng)
    return _tree(parent, time, height)


def _check(n_tips: int, height: float | None) -> None:
    check_count("n_tips", n_tips, 2, MAX_LINEAGES)
    if height is not None and not 0 < height < math.inf:
        raise InputError(f"height must be a positive number, not {height!r}.")


def _reconstructed(n_tips: int, birth: float, death: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Parents and times for the living tips alone."""
    # Given the clade's age, its splits have independent ages. Under the flat prior, that age and theirs are the
    # order statistics of n draws from P(age < t) = w / (1 + w), where w = birth (exp(growth t) - 1) / growth.
    share = np.sort(rng.random(n_tips))[:-1]
    odds, growth = share / (1 - share), birth - death
    ages = np.log1p(growth * odds / birth) / growth if growth else odds / birth
    return _join_all(rng.random((2, n_tips - 1))), np.concatenate((np.zeros(n_tips), -ages))


@kernel
def _join_all(choices: np.ndarray) -> np.ndarray:
    n_tips = choices.shape[1] + 1
    parent, lineages = [-1] * n_tips, list(range(n_tips))
    for split in range(n_tips - 1):
        _join(lineages, parent, choices[0, split], choices[1, split])
    return np.array(parent)


def _complete(n_tips: int, birth: float, death: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Parents and times for living and extinct tips.

    Read backwards from the present, the process joins two lineages at the birth rate and gains one at the death rate,
    until none is left (Stadler 2011, Syst. Biol. 60:676).
    """
    parent, time = [-1] * n_tips, [0.0] * n_tips
    lineages = list(range(n_tips))
    now, total = 0.0, birth + death
    while len(parent) < 2 * MAX_LINEAGES:
        waits = rng.standard_exponential(2 * n_tips).tolist()
        for wait, kind, first, second in zip(waits, *rng.random((3, 2 * n_tips)).tolist(), strict=True):
            now -= wait / (total * len(lineages))
            if kind * total < death:
                lineages.append(len(parent))
                parent.append(-1)
            elif len(lineages) > 1:
                _join(lineages, parent, first, second)
            else:
                return np.array(parent), np.array(time)
            time.append(now)
    raise InputError(f"The tree passed {MAX_LINEAGES:,} lineages. Lower death or n_tips, or leave out the fossils.")


@register_jitable
def _join(lineages: list[int], parent: list[int], first: float, second: float) -> None:
    """Give two lineages, chosen by two uniform numbers, a new parent that takes their place."""
    node = len(parent)
    chosen = int(first * len(lineages))
    lineages[chosen], lineages[-1] = lineages[-1], lineages[chosen]
    parent[lineages.pop()] = node
    chosen = int(second * len(lineages))
    parent[lineages[chosen]] = node
    lineages[chosen] = node
    parent.append(-1)


@kernel
def _to_preorder(parent: np.ndarray, length: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Parents, lengths and each tip's number from 1, or 0 at a split. Each node must come before its parent."""
    n_nodes = len(parent)
    size = np.ones(n_nodes, np.int64)
    for node in range(n_nodes - 1):
        size[parent[node]] += size[node]
    place, end = np.zeros(n_nodes, np.int64), size.copy()
    new_parent, new_length, number = np.full(n_nodes, -1), np.zeros(n_nodes), np.zeros(n_nodes, np.int64)
    for node in range(n_nodes - 2, -1, -1):
        end[node] = end[parent[node]]
        place[node] = end[parent[node]] = end[node] - size[node]
        own = place[node]
        new_parent[own], new_length[own], number[own] = place[parent[node]], length[node], size[node] == 1
    return new_parent, new_length, number * np.cumsum(number)


def _tree(parent: np.ndarray, time: np.ndarray, height: float | None) -> Tree:
    length = time - time[parent]
    if height is not None:
        length *= height / np.ptp(time)
    parent, length, number = _to_preorder(parent, length)
    return Tree._from_nodes(Nodes(parent, length, _names(int(number[-1]))[number].tolist()), rooted=True)


@functools.lru_cache(maxsize=1)
def _names(n_tips: int) -> np.ndarray:
    """Trees of one size share their names, which cost more than their shapes."""
    return np.array(["", *(f"t{number}" for number in range(1, n_tips + 1))], object)
