"""A discrete trait at the tips of a tree, for use in any PyMC model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.random.utils import normalize_size_param

from phylocause.data.cells import cell_text, read_columns
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Layout, lay_out
from phylocause.graphs.tree import Tree
from phylocause.inference.markov.likelihood import FITZJOHN, GIVEN
from phylocause.models.distributions.core_op import pack
from phylocause.models.distributions.markov_ops import MarkovDensity, MarkovSimulate
from phylocause.models.distributions.tips import by_name, check_coordinates, find_tips
from phylocause.models.markov.given_rates import read_rates
from phylocause.models.markov.spec import EVENT_CHANCE
from phylocause.models.markov.states import check_size, read_root
from phylocause.models.variables import find_level

_needs_no_data = CheckAndRaise(ValueError, "A 'fitzjohn' root depends on the data, so it gives no random draws.")


class PhyloMarkovRV(SymbolicRandomVariable):
    name = "phylo_markov"
    extended_signature = "[rng],[size],(i),(r),(n),(n,k),(q),(m),(s)->[rng],(n)"
    _print_name = ("PhyloMarkov", "\\operatorname{PhyloMarkov}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> Any:
        inputs = [pt.as_tensor(parameter) for parameter in parameters]
        indices, reals, tips, _, rates, events, settings = inputs
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*inputs, ndims_params=[1, 1, 1, 2, 1, 1, 1])
        next_rng, uniforms = pt.random.uniform(size=(*size, 2 * events.shape[-1] + 1), rng=rng, return_next_rng=True)
        uniforms = _needs_no_data(uniforms, pt.neq(settings[..., 0], FITZJOHN).all())
        draws = pt.cast(Blockwise(MarkovSimulate())(indices, reals, tips, uniforms, rates, events, settings), "int64")
        return cls(inputs=[rng, size, *inputs], outputs=[next_rng, draws])(rng, size, *inputs)


class PhyloMarkov(pm.Discrete):
    """The tips' states under a continuous-time Markov chain on a tree, in time linear in the tips.

    Its values are the states' numbers, from 0, in the order of `tree.tips`. `observed` may also hold their labels, and
    a Series is matched to the tips by name. Missing cells and polymorphic ones ("a&b") are summed out, as is a boolean
    array of [tip, state]; such a tip has the value -1. Among numbers, an observed -1 is missing too, unless `states`
    names it.

    Args:
        tree: A rooted tree with branch lengths.
        rates: A square matrix of the rates from each state to each, in the tree's time units. Its diagonal is ignored.
        states: The labels of its rows. By default those of a DataFrame, or else the observed labels: in the order
            of their categories if `observed` is a Categorical, and otherwise sorted.
        root: "equal", "stationary", "fitzjohn", a state, or a weight for each state.
        events: A `BranchEvents` variable on the same tree. Each event redraws the state uniformly.
        clade_rates: In place of `events`: at even odds one event redraws the state, and its clade then has these
            rates. Its place, in proportion to branch length, is summed out.
        tips: The tips that the variable covers, in order. The others are summed out.
        narrowed: For the tips of value -1, the states that they allow, as [tip, state]. It gets no gradient.
    """

    rv_type = PhyloMarkovRV
    rv_op = PhyloMarkovRV.rv_op

    def __new__(cls, name: str, tree: Tree | Layout, rates: Any, *, observed: Any = None, **kwargs: Any) -> Any:
        tree = tree if isinstance(tree, Layout) else lay_out(tree)
        if observed is not None and not isinstance(observed, pt.TensorVariable):
            names = find_tips(tree, kwargs.get("tips"))[0]
            if isinstance(observed, pd.Series):
                check_coordinates(kwargs.get("dims"), names)
                observed = by_name(observed, names, "observed")
            states, allowed = _read_observed(observed, *_read_matrix(rates, kwargs.get("states"))[:2])
            if len(allowed) != len(names):
                raise InputError(f"`observed` has {len(allowed)} values for {len(names)} tips. Give one for each.")
            observed = np.where(allowed.sum(axis=1) == 1, allowed.argmax(axis=1), -1)
            kwargs |= {"states": states} | ({"narrowed": allowed} if kwargs.get("narrowed") is None else {})
        return super().__new__(cls, name, tree, rates, observed=observed, **kwargs)

    @classmethod
    def dist(
        cls,
        tree: Tree | Layout,
        rates: Any,
        *,
        states: Sequence[Any] | None = None,
        root: Any = "equal",
        events: Any = None,
        clade_rates: Any = None,
        tips: Sequence[str] | None = None,
        narrowed: Any = None,
        **kwargs: Any,
    ) -> Any:
        layout = tree if isinstance(tree, Layout) else lay_out(tree)
        (labels, k, matrix), positions = _read_matrix(rates, states), find_tips(layout, tips)[1]
        check_size(layout, [], k)
        rule, weights = read_root("the chain", labels or tuple(map(str, range(k))), root)
        if clade_rates is not None and (events is not None or rule != GIVEN):
            raise InputError("`clade_rates` needs fixed weights at the root, and takes the place of `events`.")
        second = matrix if clade_rates is None else _read_matrix(clade_rates, labels)[2]
        both = pt.stack(pt.broadcast_arrays(matrix, second), axis=-3) * (1 - np.eye(k)) * layout.height
        parameters = [
            *pack(layout.branches),
            positions,
            pt.as_tensor(np.ones((len(positions), k)) if narrowed is None else narrowed).astype("float64"),
            both.reshape((*(both.shape[axis] for axis in range(both.ndim - 3)), 2 * k * k)),
            np.zeros(layout.n_nodes, np.int64) if events is None else events,
            np.array([rule, EVENT_CHANCE * (clade_rates is not None), *weights]),
        ]
        return super().dist(parameters, **kwargs)

    def support_point(rv: Any, size: Any, *parameters: Any) -> Any:
        return pt.zeros_like(rv)

    def logp(value: Any, *parameters: Any) -> Any:
        indices, reals, tips, narrowed, rates, events, settings = parameters
        allowed = pt.where(value[..., None] < 0, narrowed, pt.eq(value[..., None], pt.arange(narrowed.shape[-1])))
        flat = allowed.reshape((*(allowed.shape[axis] for axis in range(allowed.ndim - 2)), -1))
        density = Blockwise(MarkovDensity())(indices, reals, tips, flat, rates, events, settings)
        return check_parameters(density, rates >= 0, msg="rates >= 0")


def _read_matrix(rates: Any, states: Sequence[Any] | None) -> tuple[tuple[str, ...] | None, int, Any]:
    """The labels if any are given, the number of states, and the matrix."""
    labels = None if states is None else tuple(map(cell_text, states))
    if isinstance(rates, pd.DataFrame):
        own, rates = read_rates(rates)
        order = [find_level("rates", tuple(map(cell_text, own)), label) for label in labels or own]
        labels, rates = tuple(cell_text(own[i]) for i in order), rates[np.ix_(order, order)]
    matrix = pt.as_tensor(rates).astype("float64")
    shape = (
        matrix.type.shape[-2:] if None not in matrix.type.shape[-2:] else matrix.shape[-2:].eval(mode="FAST_COMPILE")
    )
    if matrix.ndim < 2 or shape[0] != shape[1] or shape[0] < 2 or len(labels or range(shape[0])) != shape[0]:
        raise InputError("`rates` must be a square matrix, with a row for each of two or more states.")
    return labels, int(shape[0]), matrix


def _read_observed(observed: Any, labels: tuple[str, ...] | None, k: int) -> tuple[tuple[str, ...], np.ndarray]:
    numbers = tuple(map(str, range(k)))
    if np.ndim(observed) == 2:
        if np.shape(observed)[1] != k:
            raise InputError(f"A two-way `observed` marks the states that each tip allows, so it needs {k} columns.")
        return labels or numbers, np.asarray(observed, bool)
    series = pd.Series(observed)
    if "-1" not in (labels or ()):
        series = series.mask(series.astype(object).map(cell_text) == "-1")
    column = read_columns({"observed": series}, None)[0]["observed"]
    levels, own = column.states(np.arange(len(series)), len(series))
    if labels is None and isinstance(series.dtype, pd.CategoricalDtype):
        categories = tuple(text for text in map(cell_text, series.cat.categories) if text != "-1")
        labels = categories if len(categories) == k and set(levels) <= set(categories) else None
    if set(levels) <= set(numbers) and not set(levels) <= set(labels or ()):
        places = list(map(int, levels))
    elif labels is None and len(levels) != k:
        raise InputError(f"`observed` has the states {listing(levels)}, and `rates` has {k}. Name them with `states`.")
    else:
        labels = labels or levels
        places = [find_level("rates", labels, level) for level in levels]
    is_missing = np.array([not text for text in column.texts()])
    return labels or numbers, (own @ np.eye(k)[places] > 0) | is_missing[:, None]
