"""Random and regular trees for simulation. Tips are named t1, t2 and so on, in preorder."""

import math

import numpy as np

from phylocause.graphs.errors import InputError, check_count
from phylocause.graphs.newick import Nodes
from phylocause.graphs.tree import Tree
from phylocause.graphs.tree_edits import in_preorder

Seed = int | np.random.Generator | None
MAX_LINEAGES = 5_000_000


def star(n_tips: int, *, height: float = 1.0) -> Tree:
    """A tree whose tips all part at the root."""
    _check(n_tips, height)
    return _tree([-1] + [0] * n_tips, [0.0] + [height] * n_tips, None)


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


def _reconstructed(n_tips: int, birth: float, death: float, rng: np.random.Generator) -> tuple[list[int], list[float]]:
    """Parents and times for the living tips alone."""
    # Given the clade's age, its splits have independent ages. Under the flat prior, that age and theirs are the
    # order statistics of n draws from P(age < t) = w / (1 + w), where w = birth (exp(growth t) - 1) / growth.
    share = np.sort(rng.random(n_tips))[:-1]
    odds, growth = share / (1 - share), birth - death
    ages = np.log1p(growth * odds / birth) / growth if growth else odds / birth
    parent, time = [-1] * n_tips, [0.0] * n_tips
    lineages = list(range(n_tips))
    for age, first, second in zip(ages.tolist(), *rng.random((2, n_tips - 1)).tolist(), strict=True):
        _join(lineages, parent, first, second)
        time.append(-age)
    return parent, time


def _complete(n_tips: int, birth: float, death: float, rng: np.random.Generator) -> tuple[list[int], list[float]]:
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
                return parent, time
            time.append(now)
    raise InputError(f"The tree passed {MAX_LINEAGES:,} lineages. Lower death or n_tips, or leave out the fossils.")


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


def _tree(parent: list[int], time: list[float], height: float | None) -> Tree:
    times = np.array(time)
    length = np.where(np.array(parent) < 0, 0.0, times - times[parent])
    if height is not None:
        length *= height / np.ptp(times)
    nodes = in_preorder(Nodes(np.array(parent), length, [""] * len(parent)))
    labels = list(nodes.labels)
    for number, node in enumerate(np.flatnonzero(np.bincount(nodes.parent[1:], minlength=len(parent)) == 0), 1):
        labels[node] = f"t{number}"
    return Tree._from_nodes(nodes._replace(labels=labels), rooted=True)
