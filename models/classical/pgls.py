"""Phylogenetic generalised least squares, by maximum likelihood or REML."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from phylocause.data.study import Study
from phylocause.graphs.dags import dag, terms_of
from phylocause.graphs.errors import InputError, listing
from phylocause.inference.gaussian.gram import gram_matrix, new_columns, new_scratch
from phylocause.inference.gaussian.passes import new_traits
from phylocause.inference.optimise import maximise
from phylocause.models.classical.fits import LikelihoodFit, coefficient_table
from phylocause.models.classical.pooled import PooledRegression, over_trees
from phylocause.models.classical.sample import Sample, complete_sample
from phylocause.models.design import check_covariance
from phylocause.models.options import annotate, refuse_latent
from phylocause.models.processes import Process, find_process, set_process


@dataclass(frozen=True, eq=False, repr=False)
class PGLS(LikelihoodFit):
    """`r_squared` is one less the ratio of the residual to the total sum of squares. Both are generalised by the fitted
    covariance, and the total is taken about the GLS mean."""

    r_squared: float = field(kw_only=True)

    def _measures(self) -> str:
        return f"{super()._measures()}, R-squared {self.r_squared:.3f}"


class Likelihood:
    """The likelihood of standardised data on a tree of height 1, with the coefficients at their best."""

    def __init__(self, sample: Sample, process: Process, *, reml: bool = False) -> None:
        check_covariance(sample.layout, sample.outcome, process, sample.outcome.known_variance == 0)
        values = {variable.name: variable.value for predictor in sample.predictors for variable, _ in predictor.parts}
        columns = [predictor.column(values) for predictor in sample.predictors]
        self.design = np.array([np.ones(len(sample.layout.tips)), *columns, sample.outcome.value])
        self.branches, self.process, self.reml = sample.layout.branches, process, reml
        self.known = sample.outcome.known_variance
        self.columns, self.scratch = (
            new_columns(self.branches, self.design),
            new_scratch(self.branches, len(self.design)),
        )
        self.traits, self.n = new_traits(self.branches), len(self.known)
        self.dof = self.n - reml * (len(self.design) - 1)

    def evaluate(
        self, shape: float, error: float = 0.0, sigma2: float | None = None
    ) -> tuple[float, np.ndarray, float]:
        """The log likelihood, the Cholesky factor of the Gram matrix, and sigma2.

        `error` is a multiple of sigma2. Without known errors sigma2 has a closed form, and may be left out.
        """
        set_process(self.branches, self.traits, 0, self.process.code, math.sqrt(sigma2 or 1.0), float(shape), 0.0)
        self.traits.noise[0] = self.known + error * (sigma2 or 1.0)
        gram, log_norm = gram_matrix(self.branches, self.traits, 0, self.columns, self.scratch)
        try:
            factor = np.linalg.cholesky(gram)
        except np.linalg.LinAlgError:
            return -math.inf, gram, math.nan
        if sigma2 is None:
            sigma2 = factor[-1, -1] ** 2 / self.dof
            factor, log_norm = factor / math.sqrt(sigma2), log_norm + self.n * math.log(sigma2)
        log_lik = -0.5 * (log_norm + factor[-1, -1] ** 2)
        if self.reml:
            log_lik += np.sum(0.5 * math.log(2 * math.pi) - np.log(factor.diagonal()[:-1]))
        return float(log_lik), factor, float(sigma2)


@over_trees(PooledRegression)
def pgls(
    study: Study,
    formula: str | nx.DiGraph,
    *,
    process: str = "lambda",
    method: str = "ML",
    se: str | None = None,
    estimate_error: bool = False,
    bounds: tuple[float, float] | None = None,
    family: Mapping[str, str] | None = None,
    reference: Mapping[str, Any] | None = None,
) -> PGLS:
    """Regress one trait on others, as `"y ~ a * b"` or `"x -> y"`; a lone name fits the process to that trait.

    Products are of the raw variables, as in R.

    Args:
        process: As in `pc.Model`, and so are `family` and `reference`.
        method: "ML" or "REML".
        se: A column of known standard errors of the outcome.
        estimate_error: Add an unknown variance that is the same at every tip.
        bounds: Limits on lambda, alpha or the decay; equal limits fix it. With t the mean depth of the tips, the
            defaults are (0, 1), (1e-7 / t, 50 / t) and (0, 3 / t).

    Example:
        >>> import phylocause as pc
        >>> fit = pc.pgls(pc.example("mammals"), "log(home_range) ~ log(mass)", process="brownian")
        >>> fit.coefficients[["estimate", "se"]].round(3)
                   estimate     se
        Intercept    -3.279  1.426
        log(mass)     1.262  0.177
    """
    graph, chosen, method = dag(formula), find_process(process), str(method).upper()
    outcomes = [name for name in graph if graph.in_degree(name) or not graph.out_degree(name)]
    if len(outcomes) != 1 or method not in ("ML", "REML"):
        problem = f"has the outcomes {listing(outcomes)}" if len(outcomes) != 1 else f"has no method '{method}'"
        raise InputError(f"This regression {problem}. Give one outcome, as in 'y ~ x', and the method 'ML' or 'REML'.")
    refuse_latent(graph, "A regression")
    annotate(graph, study, family=family, reference=reference, se=se and {outcomes[0]: se})
    options = {
        name: {key: given.get(key) for key in ("family", "reference", "se")} for name, given in graph.nodes.items()
    }
    sample = complete_sample(study, outcomes[0], terms_of(graph, outcomes[0]), options)
    return fit_sample(sample, chosen, method, estimate_error=estimate_error, bounds=bounds)


def fit_sample(
    sample: Sample,
    process: Process,
    method: str = "ML",
    *,
    estimate_error: bool = False,
    bounds: tuple[float, float] | None = None,
) -> PGLS:
    if estimate_error and process.name == "iid":
        raise InputError("Independent residuals cannot be told from error. Drop `estimate_error`.")
    likelihood, height = Likelihood(sample, process, reml=method == "REML"), sample.layout.height
    low, high = _shape_bounds(sample, process, bounds)
    # Alpha and the variances are searched on the log scale.
    on_log = process.shape == "alpha"
    axes = {"shape": (math.log(low), math.log(high)) if on_log else (low, high)} if low < high else {}
    axes |= {"error": (-20.0, 12.0)} if estimate_error else {}
    axes |= {"sigma2": (-20.0, 12.0)} if likelihood.known.any() else {}

    def unpack(point: Sequence[float]) -> dict[str, float]:
        pairs = zip(axes, point, strict=True)
        return {"shape": low} | {name: x if name == "shape" and not on_log else math.exp(x) for name, x in pairs}

    point = maximise(lambda point: likelihood.evaluate(**unpack(point))[0], list(axes.values()))
    best = unpack(point.tolist())
    log_lik, factor, sigma2 = likelihood.evaluate(**best)
    if not math.isfinite(log_lik):
        raise InputError(
            f"The covariance of '{sample.outcome.name}' is singular under '{process.name}'. Change `bounds`."
        )

    scale = sample.outcome.scale
    parameters = {"sigma2": sigma2 * (scale * process.sigma_unit(height)) ** 2}
    if process.shape:
        parameters[process.shape] = best["shape"] * process.shape_unit(height)
    if on_log:
        parameters["half_life"] = math.log(2) / parameters["alpha"]
    if estimate_error:
        parameters["sigma2_error"] = best["error"] * sigma2 * scale**2
    names = {"shape": process.shape, "error": "sigma2_error", "sigma2": "sigma2"}
    at_bound = [
        names[name]
        for (name, limits), x in zip(axes.items(), point, strict=True)
        if min(abs(x - np.array(limits))) < 1e-5
    ]

    coefficients, log_stretch = _coefficients(sample, likelihood, factor)
    return PGLS(
        sample.outcome.name,
        process.name,
        method,
        coefficients,
        {name: float(value) for name, value in parameters.items()},
        tuple(map(str, at_bound)),
        log_lik - likelihood.dof * math.log(scale) - likelihood.reml * log_stretch,
        len(coefficients) + len(axes.keys() | {"sigma2"}),
        likelihood.n,
        sample,
        r_squared=float(1 - factor[-1, -1] ** 2 / (factor[-1, 1:] @ factor[-1, 1:])),
    )


def _shape_bounds(sample: Sample, process: Process, bounds: tuple[float, float] | None) -> tuple[float, float]:
    """For a tree of height 1."""
    branches = sample.layout.branches
    depth = float(branches.depth[branches.tip_nodes].mean())
    if bounds is None:
        defaults = {"pagel_lambda": (0.0, 1.0), "alpha": (1e-7 / depth, 50 / depth), "decay": (0.0, 3 / depth)}
        return defaults.get(str(process.shape), (0.0, 0.0))
    low, high = (limit / process.shape_unit(sample.layout.height) for limit in bounds)
    most = {"pagel_lambda": 1.0, "alpha": math.inf, "decay": math.inf}.get(str(process.shape), -1.0)
    if not 0 <= low <= high <= most or high == math.inf or (low == 0 and process.shape == "alpha"):
        raise InputError(
            f"The bounds {bounds} do not suit '{process.name}'. Give finite limits, in order, within 0 to 1 for "
            "lambda, above 0 for alpha, and from 0 for the decay."
        )
    return low, high


def _coefficients(sample: Sample, likelihood: Likelihood, factor: np.ndarray) -> tuple[pd.DataFrame, float]:
    """The coefficients of the raw columns, and the log determinant of the change to those from the standardised."""
    change = _raw_from_standardised(sample)
    back = sample.outcome.scale * np.linalg.solve(change, np.linalg.inv(factor[:-1, :-1]).T)
    dof = likelihood.n - len(change)
    estimate, se = back @ factor[-1, :-1], np.linalg.norm(back, axis=1) * math.sqrt(likelihood.dof / dof)
    estimate[0] += sample.outcome.centre
    names = ["Intercept", *(predictor.name for predictor in sample.predictors)]
    return coefficient_table(names, estimate, se, dof), float(np.linalg.slogdet(change)[1])


def _raw_from_standardised(sample: Sample) -> np.ndarray:
    """Column j expands raw product j, in which each variable is centre + scale * standardised, into lower terms."""
    keys = [(), *(tuple(sorted((v.name, level) for v, level in p.parts)) for p in sample.predictors)]
    change = np.zeros((len(keys), len(keys)))
    change[0, 0] = 1.0
    for j, predictor in enumerate(sample.predictors, 1):
        terms: list[tuple[tuple, float]] = [((), 1.0)]
        for variable, level in predictor.parts:
            centre, scale = getattr(variable, "centre", 0.0), getattr(variable, "scale", 1.0)
            terms = [t for key, w in terms for t in ((key, w * centre), ((*key, (variable.name, level)), w * scale))]
        for key, weight in terms:
            change[keys.index(tuple(sorted(key))), j] += weight
    return change
