"""What a discrete column's likelihood and past are, at rates that the user gives."""

import functools
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from phylocause.data.cells import cell_text
from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.regimes import RegimeMap
from phylocause.inference.jit import Bound
from phylocause.inference.markov.likelihood import STATIONARY, TREE, VALUE
from phylocause.inference.settings import settings
from phylocause.models.markov.states import StateSpace, ancestor_table, read_root
from phylocause.models.variables import Factor, find_level, read_character, require_study, study_layout

type Columns = str | Sequence[str]


def mk_loglik(
    study: Study, column: Columns, rates: pd.DataFrame, *, root: Any = "equal", observed_as: Mapping | None = None
) -> float:
    """The log likelihood of a discrete column under a Markov chain, with `P(t) = expm(Q t)`.

    A missing tip allows every state, and a polymorphic one each of its own.

    Args:
        column: One column, or several, whose joint states are named as in "pair&male".
        rates: Q, in the tree's time units, from the state in the index to that in the column. The diagonal is ignored.
        root: "equal", "stationary", "fitzjohn" (in proportion to the likelihood), a state, or a weight for each.
        observed_as: From each hidden state to the one that it shows.
    """
    space, pruning, matrix = _prepared(study, column, rates, root, observed_as)
    np.multiply(matrix, space.layout.height, pruning.value.rates[TREE])
    return pruning.call(VALUE)


def mk_ancestors(
    study: Study, column: Columns, rates: pd.DataFrame, *, root: Any = "equal", observed_as: Mapping | None = None
) -> pd.DataFrame:
    """Each state's probability at each split, from n1 (the root), given all tips. Arguments are as in `mk_loglik`."""
    space, _, matrix = _prepared(study, column, rates, root, observed_as)
    space.require_possible(matrix * space.layout.height)
    return ancestor_table(space.layout, space.labels, space.marginals(matrix * space.layout.height))


def stochastic_maps(
    study: Study,
    column: str,
    rates: pd.DataFrame,
    count: int = 100,
    *,
    root: Any = "equal",
    observed_as: Mapping | None = None,
    seed: int | np.random.Generator | None = None,
) -> list[RegimeMap]:
    """Whole histories of a column, drawn given its tips. The other arguments are as in `mk_loglik`."""
    space, _, matrix = _prepared(study, column, rates, root, observed_as)
    space.require_possible(matrix * space.layout.height)
    chosen = settings(count, 1, 1, seed)
    [rng], trait = chosen.generators(0, 1), space.find(None)
    return [space.as_map(trait, space.draw_history(matrix * space.layout.height, rng)) for _ in range(chosen.draws)]


def read_rates(rates: pd.DataFrame) -> tuple[tuple[Any, ...], np.ndarray]:
    """The states, and the rates between them with a diagonal of zeros."""
    if not isinstance(rates, pd.DataFrame):
        raise InputError("`rates` must be a DataFrame with the states as its index (from) and its columns (to).")
    states, columns = rates.index.tolist(), rates.columns.tolist()
    if states != columns:
        names, others = [list(map(cell_text, axis)) for axis in (states, columns)]
        if sorted(names) != sorted(others) or len(set(names)) < len(names):
            raise InputError(f"`rates` has the rows {listing(names)} but the columns {listing(others)}. Match them.")
        rates = rates.iloc[:, [others.index(name) for name in names]]
    try:
        matrix = rates.values.astype(float, "C")
    except (TypeError, ValueError):
        raise InputError("`rates` holds something other than numbers. Put the states in its index.") from None
    flat = matrix.ravel()
    flat[:: len(states) + 1] = 0.0
    cells = flat.tolist()
    if len(states) < 2 or not (min(cells) >= 0 and sum(cells) < np.inf):
        raise InputError("`rates` needs two states or more, and a finite rate of at least zero from each to each.")
    return tuple(states), matrix


def _prepared(
    study: Study, column: Columns, rates: pd.DataFrame, root: Any, observed_as: Mapping | None
) -> tuple[StateSpace, Bound, np.ndarray]:
    require_study(study)
    states, matrix = read_rates(rates)
    columns = (column,) if isinstance(column, str) else tuple(column)
    weights = tuple(root.items()) if hasattr(root, "items") else root
    if not isinstance(weights, (str, tuple, int, float, np.number)):
        raise InputError("`root` is 'equal', 'stationary', 'fitzjohn', a state, or a mapping from states to weights.")
    shown = tuple(observed_as.items()) if observed_as else ()
    space, pruning = _workspace(study, columns, states, weights, shown, threading.get_ident())
    if space.root_rule == STATIONARY and not matrix.all(where=~np.eye(len(matrix), dtype=bool)):
        closed = nx.number_attracting_components(nx.DiGraph(matrix))
        if closed > 1:
            raise InputError(
                f"These rates have {closed} sets of states that are never left, so no one stationary root."
            )
    return space, pruning, matrix


@functools.lru_cache(maxsize=4)
def _workspace(
    study: Study, columns: tuple[str, ...], states: tuple[Any, ...], root: Any, shown: tuple, thread: int
) -> tuple[StateSpace, Bound]:
    """Kept for the next call, since reading the tree costs a hundred likelihoods. Each thread needs its own."""
    layout, labels = study_layout(study), tuple(map(cell_text, states))
    seen = {cell_text(state): cell_text(visible) for state, visible in shown}
    parts = [seen.get(label, label).split("&") if len(columns) > 1 else [seen.get(label, label)] for label in labels]
    if len(set(labels)) < len(labels) or any(len(part) != len(columns) for part in parts):
        raise InputError(
            f"`rates` must name each state once, with a level of each of {listing(columns)} joined by '&'."
        )
    traits, level_of = [], []
    for column, names in zip(columns, zip(*parts, strict=True), strict=True):
        factor, levels = read_character(study, layout, column), tuple(dict.fromkeys(names))
        allowed = np.zeros((len(layout.tips), len(levels)), bool)
        allowed[~study._has_value(factor.column)[layout.order]] = True
        for level, tips in zip(factor.levels, factor.allowed.T, strict=True):
            allowed[:, find_level(f"the rates of {column}", levels, level)] |= tips
        traits.append(Factor(column, factor.column, levels, allowed))
        level_of.append([levels.index(name) for name in names])
    rule = read_root(", ".join(columns), labels, dict(root) if isinstance(root, tuple) else root)
    space = StateSpace(layout, tuple(traits), np.array(level_of), labels, *rule)
    pruning = space.pruning()
    return space, Bound(pruning.address, pruning)
