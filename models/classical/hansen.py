"""Hansen's model of adaptation (Hansen 1997), and Brownian motion with rates by regime, by maximum likelihood."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real

import numpy as np
import pandas as pd

from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, listing, warn
from phylocause.graphs.regimes import RegimeMap
from phylocause.inference.gaussian.gram import gram_matrix, new_columns, new_scratch
from phylocause.inference.gaussian.passes import new_traits
from phylocause.inference.optimise import maximise
from phylocause.models.classical.fits import LikelihoodFit, coefficient_table
from phylocause.models.classical.sample import Sample
from phylocause.models.processes import find_process
from phylocause.models.regimes.graph import regime_graph
from phylocause.models.regimes.painting import ByRegime, by_regime, new_segments, regime_rates, set_painted
from phylocause.models.regimes.spec import RegimeSpec, specify_regimes


@dataclass(frozen=True, eq=False, repr=False)
class HansenML(LikelihoodFit):
    """`coefficients` holds the optima, any root state and any covariates, and `parameters` the rates."""

    regimes: RegimeMap = field(kw_only=True)


class _Likelihood:
    """For standardised data on a tree of height 1. Rates are [(alpha, sigma2), regime]."""

    def __init__(self, spec: RegimeSpec) -> None:
        self.spec, self.branches, trait = spec, spec.layout.branches, spec.trait
        self.segments, self.traits = new_segments(spec.layout, spec.hypotheses), new_traits(self.branches)
        values = {variable.name: np.nan_to_num(variable.value) for c in spec.covariates for variable in c.continuous}
        self.n_levels = len(spec.coefficients) - len(spec.covariates)
        levels = np.ones((self.n_levels, len(trait.value)))
        design = np.vstack([levels, *(c.column(values) for c in spec.covariates), np.nan_to_num(trait.value)])
        self.columns, self.scratch = new_columns(self.branches, design), new_scratch(self.branches, len(design))
        self.known, self.n = np.where(trait.observed, trait.known_variance, np.inf), int(trait.observed.sum())

    def gram(self, rates: np.ndarray, error: float) -> tuple[np.ndarray, float]:
        spec = self.spec
        root = -1 if spec.is_brownian else (self.n_levels - 1) * spec.has_root_state
        set_painted(
            self.branches, self.traits, self.segments, rates, spec.process.name == "ou_random_root", self.columns, root
        )
        self.traits.noise[0] = self.known + error
        gram, log_norm = gram_matrix(self.branches, self.traits, 0, self.columns, self.scratch)
        return gram, log_norm + 2 * self.n * math.log(spec.trait.scale)


def _specify(
    study: Study, trait: str, regimes: RegimeMap | str, covariates: Sequence[str] | str, **options: object
) -> RegimeSpec:
    name = regimes if isinstance(regimes, str) else "regime"
    spec = specify_regimes(regime_graph(study, trait, {name: regimes}, covariates, events=False, **options), study)
    means = [
        f"This method uses each species' mean of '{trait}'. pc.hansen uses the individuals."
    ] * spec.trait.has_individuals
    for note in (*spec.notes, *means):
        warn(note)
    return spec


def _root_option(root: str | float) -> str:
    """A known root has the column of an estimated one."""
    return "estimated" if isinstance(root, Real) else str(root)


def hansen_loglik(
    study: Study,
    trait: str,
    regimes: RegimeMap | str,
    *,
    alpha: ByRegime,
    sigma2: ByRegime,
    optimum: ByRegime,
    root: str | float = "optimum",
    se: str | None = None,
    sigma2_error: float = 0.0,
) -> float:
    """The log likelihood of `dX = alpha (optimum - X) dt + sqrt(sigma2) dW`, each one value or a mapping by regime.

    `root` is "optimum" (the root is at its regime's optimum), "stationary" (it is drawn about that), or its value.
    """
    if root == "estimated":
        raise InputError("A likelihood needs the root's value. Give `root` as a number, 'optimum' or 'stationary'.")
    spec = _specify(study, trait, regimes, (), root=_root_option(root), se=se, estimate_error=sigma2_error > 0)
    painted, height, scale = spec.hypotheses[0].map, spec.layout.height, spec.trait.scale

    rates = regime_rates(painted, alpha, sigma2) * [[height], [height / scale**2]]
    if not rates.all() or sigma2_error < 0:
        raise InputError("`alpha` must be above zero, and `sigma2_error` not negative. Correct them.")
    levels = np.append(by_regime(painted, "optimum", optimum), [root] * spec.has_root_state).astype(float)
    gram, log_norm = _Likelihood(spec).gram(rates, sigma2_error / scale**2)
    residual = np.append((spec.trait.centre - levels) / scale, 1.0)
    return float(-0.5 * (log_norm + residual @ gram @ residual))


def hansen_ml(
    study: Study,
    trait: str,
    regimes: RegimeMap | str,
    *,
    process: str = "ou",
    root: str | float = "optimum",
    rates: str = "shared",
    alphas: str = "shared",
    covariates: Sequence[str] | str = (),
    se: str | None = None,
    estimate_error: bool = False,
) -> HansenML:
    """Fit a painted model by maximum likelihood. Missing species stay in the tree.

    The options are those of `pc.hansen`, and also: `alphas="by_regime"`, and a number for a known `root`. With t the
    mean depth of the tips, alpha is searched from 0.01 / t to 200 / t.
    """
    if alphas not in ("shared", "by_regime") or (alphas != "shared" and find_process(process).name == "brownian"):
        raise InputError(f"`alphas` cannot be {alphas!r} here. It is 'shared', or under OU 'by_regime'.")
    options = {
        "process": process,
        "root": _root_option(root),
        "rates": rates,
        "se": se,
        "estimate_error": estimate_error,
    }
    spec = _specify(study, trait, regimes, covariates, **options)
    likelihood, names, height, scale = (
        _Likelihood(spec),
        spec.hypotheses[0].regimes,
        spec.layout.height,
        spec.trait.scale,
    )
    if root == "estimated" and not spec.is_brownian and spec.layout.tree.is_ultrametric:
        raise InputError(
            "Without fossil tips the root cannot be told from the optima. Use root='optimum' or 'stationary'."
        )
    depth = float(spec.layout.branches.depth[spec.layout.branches.tip_nodes].mean())
    # Moves a known root into the response.
    keep = np.eye(len(likelihood.columns))
    if not isinstance(root, str):
        keep[-1, likelihood.n_levels - 1] = (spec.trait.centre - root) / scale
        keep = np.delete(keep, likelihood.n_levels - 1, axis=0)
    if likelihood.n <= len(keep) + 1:
        raise InputError(f"Too few species: {likelihood.n} cannot estimate {len(keep) - 1} optima. Merge some regimes.")

    def keys(name: str, is_split: bool) -> list[str]:
        return [f"{name}[{regime}]" for regime in names] if is_split else [name]

    def fit(point: Sequence[float], n_alphas: int, n_rates: int) -> tuple[float, np.ndarray, np.ndarray]:
        """A point is the log alphas, error and rates. Without known errors, their scale has a closed form."""
        values = np.exp(point)
        rates_ = np.zeros((2, len(names)))
        rates_[0], rates_[1] = (
            values[:n_alphas] if n_alphas else 0.0,
            np.append([1.0] * is_profiled, values[n_alphas + estimate_error :])[:n_rates],
        )
        error = values[n_alphas] if estimate_error else 0.0
        gram, log_norm = likelihood.gram(rates_, error)
        gram = keep @ gram @ keep.T
        squares = (
            gram[-1, -1] - gram[-1, :-1] @ _inverse(gram[:-1, :-1]) @ gram[:-1, -1]
            if np.isfinite(gram).all()
            else math.nan
        )
        factor = squares / likelihood.n if is_profiled else 1.0
        log_lik = -0.5 * (log_norm + likelihood.n * math.log(factor) + squares / factor) if squares > 0 else -math.inf
        return (
            log_lik,
            gram / factor,
            np.concatenate(
                [
                    values[:n_alphas] / height,
                    [error * factor * scale**2] * estimate_error,
                    rates_[1, :n_rates] * factor * scale**2 / height,
                ]
            ),
        )

    def limits(n_alphas: int, n_rates: int) -> list[tuple[float, float]]:
        return [(math.log(0.01 / depth), math.log(200 / depth))] * n_alphas + [(-16.0, 10.0)] * (
            estimate_error + n_rates - is_profiled
        )

    is_profiled, shared = not spec.trait.known_variance.any(), int(not spec.is_brownian)
    point = maximise(lambda point: fit(point, shared, 1)[0], limits(shared, 1))
    labels = (
        keys("alpha", alphas != "shared") * shared
        + ["sigma2_error"] * estimate_error
        + keys("sigma2", spec.has_regime_rates)
    )
    counts = len(keys("alpha", alphas != "shared")) * shared, len(keys("sigma2", spec.has_regime_rates))
    if counts != (shared, 1):
        # The shared fit is a point of the larger model, so climbing from it can only do better.
        rate = [0.0] * (counts[1] - 1) if is_profiled else [point[-1]] * counts[1]
        start = [*[point[0] if shared else 0.0] * counts[0], *point[shared : shared + estimate_error], *rate]
        point = maximise(lambda point: fit(point, *counts)[0], limits(*counts), start)
    log_lik, gram, values = fit(point.tolist(), *counts)

    searched = [label for label in labels if not (is_profiled and label == labels[-counts[1]])]
    at_bound = [
        label
        for label, x, ends in zip(searched, point, limits(*counts), strict=True)
        if min(abs(x - np.array(ends))) < 1e-4
    ]
    parameters = dict(zip(labels, map(float, values), strict=True))
    parameters |= {
        label.replace("alpha", "half_life", 1): math.log(2) / parameters[label] for label in labels[: counts[0]]
    }
    coefficients, rank = _coefficients(spec, gram, likelihood.n, isinstance(root, str))
    sample = Sample(spec.layout, spec.trait, list(spec.covariates), tuple(spec.notes))
    title = "Brownian motion by regime" if spec.is_brownian else f"Hansen's model, root {root}"
    return HansenML(
        trait,
        title,
        "ML",
        coefficients,
        parameters,
        tuple(at_bound),
        log_lik,
        rank + len(labels),
        likelihood.n,
        sample,
        regimes=spec.hypotheses[0].map,
    )


def _inverse(gram: np.ndarray) -> np.ndarray:
    """Regimes that always follow one another cannot be told apart, so the matrix may be singular."""
    sizes = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    return np.linalg.pinv(gram / np.outer(sizes, sizes), 1e-11, hermitian=True) / np.outer(sizes, sizes)


def _coefficients(spec: RegimeSpec, gram: np.ndarray, n: int, is_root_free: bool) -> tuple[pd.DataFrame, int]:
    parameters = [p for p in spec.coefficients if is_root_free or p.name != "root_state"]
    inverse = _inverse(gram[:-1, :-1])
    projection = (inverse @ gram[:-1, :-1]).diagonal()
    rank, unit, offset = round(projection.sum()), np.array([p.unit for p in parameters]), [p.offset for p in parameters]
    estimate = np.where(projection > 1 - 1e-6, offset + unit * (inverse @ gram[:-1, -1]), np.nan)
    if unknown := [parameter.key for parameter, value in zip(parameters, estimate, strict=True) if np.isnan(value)]:
        warn(
            f"The data cannot tell {listing(unknown)} apart, so they are left empty. Try root='optimum', or "
            "merge regimes."
        )
    names = [
        f"optimum[{p.element.partition('[')[2]}" if p.name == "optimum" and p.element else p.key for p in parameters
    ]
    se = np.where(np.isnan(estimate), np.nan, unit * np.sqrt(inverse.diagonal() * n / (n - rank)))
    return coefficient_table(names, estimate, se, n - rank), rank
