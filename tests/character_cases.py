"""The published character matrices, and a slow, literal twin of the Mk likelihood."""

import functools
import itertools
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import expm

import phylocause as pc
from support import REFERENCE

FOLDER = REFERENCE.with_name("characters")
needs_reference = pytest.mark.skipif(not FOLDER.exists(), reason="the reference data are not here")
each_study = pytest.mark.parametrize("name", ["brusatte", "van_der_reest", "lamanna", "livezey_zusi"])


@functools.cache
def published(name):
    """The raw matrix, its limits, the authors' distances and results, and ours from independent code."""
    folder = FOLDER / name
    authors, expected = (json.loads((folder / f"{part}.json").read_text()) for part in ("authors", "expected"))
    keys = {"taxon_limit": "max_taxon_missing", "character_limit": "max_character_missing"}
    limits = {ours: authors[theirs] for ours, theirs in (keys | {"entropy_limit": "min_entropy"}).items()}
    with warnings.catch_warnings(action="ignore", category=pc.InputWarning):
        raw = pc.read_characters(next(folder.glob("raw.csv*")))
    return raw, limits, pd.read_csv(folder / "authors_distances.csv", index_col=0), authors, expected


def matrix_of(**rows):
    """From each taxon's cells, separated by spaces."""
    return pc.read_characters(pd.DataFrame({taxon: row.split() for taxon, row in rows.items()}).T)


@functools.cache
def quartile_rates(shape):
    gamma = stats.gamma(shape, scale=1 / shape)
    edges = gamma.ppf(np.linspace(0, 1, 5))
    return [gamma.expect(lb=low, ub=high, conditional=True) for low, high in itertools.pairwise(edges)]


def pattern_chance(tree, allowed, k, rate):
    """`allowed` maps some tips to their sets of states."""
    generator = rate * (1 - k * np.eye(k)) / (k - 1)
    below = np.ones((tree.n_nodes, k))
    for node in range(tree.n_nodes - 1, 0, -1):
        below[node] *= np.isin(np.arange(k), list(allowed.get(tree.labels[node], range(k))))
        below[tree.parent[node]] *= expm(generator * tree.length[node]) @ below[node]
    return below[0].mean()


def mkv_logs(tree, matrix, shape):
    """Each character's log likelihood, given that it varies."""
    logs, rates = [], quartile_rates(shape)
    for _, cells in matrix.to_frame().items():
        sets = {taxon: set(cell.split("&")) for taxon, cell in cells.items() if cell not in ("?", "-")}
        states = sorted(set.union(*sets.values()))
        allowed, k = {taxon: set(map(states.index, own)) for taxon, own in sets.items()}, len(states)
        seen = np.mean([pattern_chance(tree, allowed, k, rate) for rate in rates])
        constant = k * np.mean([pattern_chance(tree, dict.fromkeys(allowed, (0,)), k, rate) for rate in rates])
        logs.append(np.log(seen / (1 - constant)))
    return np.array(logs)


def grafted(tree, node, position, stalk, name):
    parent, length, n = [*tree.parent, tree.parent[node], tree.n_nodes], list(tree.length), tree.n_nodes
    length += [position * length[node], stalk]
    parent[node], length[node] = n, (1 - position) * length[node]
    return pc.Tree(parent, length, [*tree.labels, "", name])
