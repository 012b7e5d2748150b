"""A continuous trait at the tips of a tree, for use in any PyMC model."""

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
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.random.utils import normalize_size_param

from phylocause.graphs.errors import InputError
from phylocause.graphs.layout import Layout, lay_out
from phylocause.graphs.tree import Tree
from phylocause.models.distributions.core_op import pack
from phylocause.models.distributions.gaussian_ops import LogDensity, Simulate
from phylocause.models.distributions.tips import by_name, check_coordinates, find_tips
from phylocause.models.processes import LAMBDA, find_process


class PhyloNormalRV(SymbolicRandomVariable):
    name = "phylo_normal"
    extended_signature = "[rng],[size],(i),(r),(n),(n),(n),(m),(s)->[rng],(n)"
    _print_name = ("PhyloNormal", "\\operatorname{PhyloNormal}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> Any:
        inputs = [pt.as_tensor(parameter) for parameter in parameters]
        indices, reals, tips, mu, noise, events, settings = inputs
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*inputs, ndims_params=[1] * len(inputs))
        n_normals = 2 * events.shape[-1] + mu.shape[-1]
        next_rng, normals = pt.random.normal(size=(*size, n_normals), rng=rng, return_next_rng=True)
        draws = mu + Blockwise(Simulate())(indices, reals, tips, normals, noise, events, settings)
        return cls(inputs=[rng, size, *inputs], outputs=[next_rng, draws])(rng, size, *inputs)


class PhyloNormal(pm.Continuous):
    """`Normal(mu, sigma**2 K + diag(se**2))`, with K from a process on a tree, in time linear in the tips.

    Parameters are in the tree's own time units, so `sigma**2` is the diffusion rate. Arrays follow `tree.tips`; a
    pandas Series given as `mu`, `se` or `observed` is matched to the tips by name.

    Args:
        tree: A rooted tree with branch lengths.
        mu: The mean of each tip.
        sigma: The scale of the process.
        process: "brownian", "iid", "lambda" (give `pagel_lambda`), "ou" or "ou_random_root" (give `alpha`), or
            "early_burst" (give `decay`: the diffusion rate falls as `exp(-decay * time)`).
        se: Known standard errors, or a variable for an unknown one.
        events: A `BranchEvents` variable on the same tree.
        jump_ratio: The variance of a jump at an event, over `sigma**2 * tree.height` (`sigma**2` for "iid").
        branch_jumps: By branch, in the order of `BranchEvents`: the same for a jump that the branch always has.
        tips: The tips that the variable covers, in order. The others are integrated out.
    """

    rv_type = PhyloNormalRV
    rv_op = PhyloNormalRV.rv_op

    def __new__(cls, name: str, tree: Tree | Layout, *args: Any, observed: Any = None, **kwargs: Any) -> Any:
        tips = kwargs.get("tips")
        if isinstance(observed, pd.Series):
            names = list(tips) if tips is not None else (tree.tree if isinstance(tree, Layout) else tree).tips
            check_coordinates(kwargs.get("dims"), names)
            means = (*args[:1], kwargs.get("mu", 0.0), kwargs.get("se", 0.0))
            if list(observed.index) != names and any(np.ndim(v) and not isinstance(v, pd.Series) for v in means):
                raise InputError(
                    "`observed` is not in the order of the tips, so it is unclear which order `mu` or `se` is in. Sort "
                    "your table with .loc[tree.tips], or pass its order as tips=table.index."
                )
            observed = by_name(observed, names, "observed").to_numpy(dtype=float)
        return super().__new__(cls, name, tree, *args, observed=observed, **kwargs)

    @classmethod
    def dist(
        cls,
        tree: Tree | Layout,
        mu: Any = 0.0,
        sigma: Any = 1.0,
        *,
        process: str = "brownian",
        pagel_lambda: Any = None,
        alpha: Any = None,
        decay: Any = None,
        se: Any = 0.0,
        events: Any = None,
        jump_ratio: Any = None,
        branch_jumps: Any = None,
        tips: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> Any:
        layout, chosen = tree if isinstance(tree, Layout) else lay_out(tree), find_process(process)
        shape = chosen.pick_shape(pagel_lambda=pagel_lambda, alpha=alpha, decay=decay)
        if (events is None) != (jump_ratio is None):
            raise InputError("Give both `events` and `jump_ratio`, or neither.")
        names, positions = find_tips(layout, tips)

        def per_tip(value: Any, what: str) -> Any:
            tensor = pt.as_tensor(
                by_name(value, names, what).to_numpy(dtype=float) if isinstance(value, pd.Series) else value
            )
            if tensor.ndim and tensor.type.shape[-1] not in (None, 1, len(names)):
                raise InputError(
                    f"`{what}` has {tensor.type.shape[-1]} values for {len(names)} tips. Give one for each."
                )
            return pt.zeros(len(names)) + tensor

        settings = (
            float(chosen.code),
            pt.as_tensor(sigma) / np.float64(chosen.sigma_unit(layout.height)),
            pt.as_tensor(shape) / np.float64(chosen.shape_unit(layout.height)),
            0.0 if jump_ratio is None else jump_ratio,
        )
        packed = pt.stack(pt.broadcast_arrays(*[pt.as_tensor(value).astype("float64") for value in settings]), axis=-1)
        parameters = [
            *pack(layout.branches),
            positions,
            per_tip(mu, "mu"),
            per_tip(se, "se") ** 2,
            np.zeros(layout.n_nodes, np.int64) if events is None else events,
            packed if branch_jumps is None else pt.concatenate([packed, pt.zeros(layout.n_nodes) + branch_jumps]),
        ]
        return super().dist(parameters, **kwargs)

    def support_point(rv: Any, size: Any, *parameters: Any) -> Any:
        return pt.zeros_like(rv) + parameters[3]

    def logp(value: Any, *parameters: Any) -> Any:
        indices, reals, tips, mu, noise, events, settings = parameters
        process, sigma, shape, jump_ratio = (settings[..., index] for index in range(4))
        return check_parameters(
            Blockwise(LogDensity())(indices, reals, tips, value - mu, noise, events, settings),
            sigma > 0,
            (shape >= 0) & (pt.neq(process, LAMBDA) | (shape <= 1)),
            jump_ratio >= 0,
            msg="sigma > 0, 0 <= pagel_lambda <= 1, alpha >= 0, decay >= 0, jump_ratio >= 0",
        )
