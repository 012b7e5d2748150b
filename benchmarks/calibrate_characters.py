"""Character matrices: the false alarms and power of the test against one tree, and the coverage of placements."""

import dataclasses
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import Row, main

import phylocause as pc
from phylocause.inference.batch import run_all

# The fewest at which p can be 0.05 exactly, with two ranks to reject on.
SIMULATIONS = 39
PAPER = {"taxon_limit": 0.5, "character_limit": 0.6, "entropy_limit": 0.35, "relevance": 0.6}


def yule(rng):
    tree = pc.simulate.yule(30, seed=rng)
    return tree, pc.simulate.characters(tree, 200, seed=rng), {}


def fossils(rng):
    """Each taxon lacks its own share of cells, and the paper's filters are on."""
    tree = pc.simulate.birth_death(40, fossils=True, seed=rng)
    matrix = pc.simulate.characters(tree, 300, states=3, changes=6, rate_shape=0.6, seed=rng)
    is_seen = rng.random(matrix.shape) > rng.uniform(0, 0.6, (tree.n_tips, 1))
    return tree, dataclasses.replace(matrix, cells=matrix.cells * is_seen), PAPER


def few_fast_characters(rng):
    tree = pc.simulate.yule(20, seed=rng)
    matrix = pc.simulate.characters(tree, 50, changes=10, rate_shape=None, missing=0.1, seed=rng)
    return tree, matrix, {"method": "ward", "on": "distances"}


def uneven_rates(rng):
    """Branches have lognormal rates, and only informative characters are kept."""
    dated = pc.simulate.yule(30, seed=rng)
    tree = pc.Tree(dated.parent, dated.length * rng.lognormal(0, 0.8, dated.n_nodes), dated.labels)
    matrix = pc.simulate.characters(tree, 300, seed=rng)
    is_informative = np.minimum((matrix.cells == 1).sum(axis=0), (matrix.cells == 2).sum(axis=0)) > 1
    return tree, matrix.subset(characters=np.array(matrix.characters)[is_informative]), {}


def unrelated_groups(rng, groups):
    """The oldest lineages of a Yule tree inherit nothing."""
    tree = pc.simulate.yule(30, seed=rng)
    cut = np.sort(np.delete(tree.depth, tree.tip_nodes))[groups - 2]
    stems = np.flatnonzero((tree.depth > cut) & (tree.depth[tree.parent] <= cut))
    return tree, pc.simulate.characters(tree, 200, unrelated=map(tree.tips_below, stems), seed=rng), {}


def rejections(scenario, seed):
    warnings.simplefilter("ignore", pc.InputWarning)
    tree, matrix, options = scenario(np.random.default_rng(seed))
    clusters = pc.cluster_taxa(matrix, seed=seed, **options)
    tests = (clusters.test(given, simulations=SIMULATIONS, cores=1, progress=False) for given in (tree, None))
    return [*(test.p_value <= 0.05 for test in tests), (clusters.table()["p_not_valid"] <= 0.05).any()]


def false_alarms(_: Path) -> Iterator[Row]:
    for scenario in (yule, fossils, few_fast_characters, uneven_rates):
        given, estimated, paper = np.mean(run_all(partial(rejections, scenario), range(400)), axis=0)
        for name, share in (("true tree", given), ("estimated tree", estimated)):
            yield f"{scenario.__name__}, {name}", f"{share:.1%}", f"the paper's test {paper:.1%}", "7%", share <= 0.07


def power(_: Path) -> Iterator[Row]:
    for groups in (2, 4):
        work = partial(rejections, partial(unrelated_groups, groups=groups))
        given, estimated, paper = np.mean(run_all(work, range(100)), axis=0)
        for name, share in (("given tree", given), ("estimated tree", estimated)):
            yield f"{groups} unrelated groups, {name}", f"{share:.0%}", f"the paper's test {paper:.0%}", "none", True


def is_covered(scenario, estimate_lengths, seed):
    warnings.simplefilter("ignore", pc.InputWarning)
    rng = np.random.default_rng(seed)
    tree, matrix, _ = scenario(rng)
    tip = rng.integers(tree.n_tips)
    cells, taxon = matrix.cells.copy(), tree.tips[tip]
    cells[tip, rng.permutation(cells.shape[1]) < cells.shape[1] / 2] = 0
    options = {"estimate_lengths": estimate_lengths, "seed": seed, "cores": 1, "progress": False}
    branches = pc.place_taxon(dataclasses.replace(matrix, cells=cells), taxon, tree, **options).branches()
    sisters = set(tree.tips_below(tree.parent[tree.tip_nodes[tip]])) - {taxon}
    if len(sisters) == tree.n_tips - 1:  # it was outside all the others, so it joins them at their root
        sisters = set(tree.prune(sisters).tips_below(1))
    sides = sisters, set(tree.tips) - sisters - {taxon}
    is_true = np.array([set(clade) in sides for clade in branches["clade"]])
    return branches["in_95"][is_true].item(), branches["in_95"].sum(), is_true[0], branches["probability"].iloc[0]


def coverage(_: Path) -> Iterator[Row]:
    for scenario, lengths in ((yule, False), (yule, True), (fossils, True), (few_fast_characters, False)):
        found = run_all(partial(is_covered, scenario, lengths), range(150))
        covered, size, right, claimed = np.mean(found, axis=0)
        ours = f"{covered:.1%}, with {size:.1f} branches; the best is right in {right:.0%} and claims {claimed:.0%}"
        yield f"{scenario.__name__}, {'fitted' if lengths else 'true'} lengths", ours, "", "90%", covered >= 0.9


if __name__ == "__main__":
    sys.exit(main(__doc__, false_alarms, power, coverage))
