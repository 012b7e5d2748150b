"""Matching a variable's entries to the tips of its tree."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pymc as pm

from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Layout


def find_tips(layout: Layout, tips: Sequence[str] | None) -> tuple[list[str], np.ndarray]:
    """The tips that a variable covers, and their numbers in the layout."""
    names = layout.tree.tips if tips is None else list(tips)
    positions = pd.Index(layout.tips).get_indexer(names)
    if (positions < 0).any() or len(set(names)) < len(names):
        raise InputError("`tips` must name tips of the tree, each once.")
    return names, positions


def by_name(series: pd.Series, names: list[str], what: str) -> pd.Series:
    absent = [name for name in names if name not in series.index]
    if absent or not series.index.is_unique:
        problem = f"has no entry for {listing(absent)}" if absent else "names a tip twice"
        raise InputError(f"`{what}` {problem}. Index it by tip label, or list the tips that it covers in `tips`.")
    return series.loc[names]


def check_coordinates(dims: str | Sequence[str] | None, names: list[str]) -> None:
    dimension = dims if dims is None or isinstance(dims, str) else dims[-1]
    labels = pm.modelcontext(None).coords.get(dimension)
    if labels is not None and list(labels) != names:
        raise InputError(f"The coordinates of '{dimension}' are not in the order of the tips. Pass them as `tips` too.")
