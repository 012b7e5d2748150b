"""Hansen's model of adaptation (Hansen 1997), and Brownian motion with rates by regime, by maximum likelihood."""

import math
from collections.abc import Iterable, Mapping, Sequence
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
from phylocause.models.classical.pooled import PooledRegression, over_trees
from phylocause.models.classical.sample import Sample
from phylocause.models.labels import with_half_lives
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

    def __init__(self, spec: RegimeSpec, known_root: float | None = None) -> None:
        self.spec, self.branches, trait, design = spec, spec.layout.branches, spec.trait, spec.design()
        self.segments, self.traits = new_segments(spec.layout, spec.hypotheses), new_traits(self.branches)
        self.columns, self.scratch = new_columns(self.branches, design), new_scratch(self.branches, len(design))
        self.n_levels = len(spec.coefficients) - len(spec.covariates)
        # Moves a known root's column into the response.
        self.reduce = np.eye(len(design))
        if known_root is not None:
            self.reduce[-1, self.n_levels - 1] = (trait.centre - known_root) / trait.scale
            self.reduce = np.delete(self.reduce, self.n_levels - 1, axis=0)
        self.known, self.n = np.where(trait.observed, trait.known_variance, np.inf), int(trait.observed.sum())

    def gram(self, rates: np.ndarray, error: float) -> tuple[np.ndarray, float]:
        spec = self.spec
        root = -1 if spec.is_brownian else (self.n_levels - 1) * spec.has_root_state
        set_painted(
            self.branches, self.traits, self.segments, rates, spec.process.name == "ou_random_root", self.columns, root
        )
        self.traits.noise[0] = self.known + error
        gram, log_norm = gram_matrix(self.branches, self.traits, 0, self.columns, self.scratch)
        return self.reduce @ gram @ self.reduce.T, log_norm + 2 * self.n * math.log(spec.trait.scale)


def _specify(
    study: Study, trait: str, regimes: RegimeMap | str, covariates: Sequence[str] | str, **options: object
) -> RegimeSpec:
    name = regimes if isinstance(regimes, str) else "regime"
    options |= {"events": False, "histories": "parsimony"}
    spec = specify_regimes(regime_graph(study, trait, {name: regimes}, covariates, **options), study)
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


@over_trees(PooledRegression)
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
    if root == "estimated" and not spec.is_brownian and spec.layout.tree.is_ultrametric:
        raise InputError(
            "Without fossil tips the root cannot be told from the optima. Use root='optimum' or 'stationary'."
        )
    likelihood = _Likelihood(spec, None if isinstance(root, str) else root)
    if likelihood.n <= len(likelihood.reduce) + 1:
        raise InputError(f"Too few species: {likelihood.n} cannot estimate so many optima. Merge some regimes.")

    search = _Search(likelihood, split=())
    found = search.maximise()
    if split := ("alpha",) * (alphas != "shared") + ("sigma2",) * spec.has_regime_rates:
        # The shared fit is a point of the larger model, so climbing from it can only do better.
        search = _Search(likelihood, split)
        found = search.maximise([found.get(key.partition("[")[0], 0.0) for key in search.limits])
    log_lik, gram, parameters = search.evaluate(found)
    at_bound = [key for key, ends in search.limits.items() if min(abs(found[key] - end) for end in ends) < 1e-4]
    coefficients, rank = _coefficients(spec, gram, likelihood.n, isinstance(root, str))
    return HansenML(
        trait,
        "Brownian motion by regime" if spec.is_brownian else f"Hansen's model, root {root}",
        "ML",
        coefficients,
        with_half_lives(parameters),
        tuple(at_bound),
        log_lik,
        rank + len(parameters),
        likelihood.n,
        Sample(spec.layout, spec.trait, list(spec.covariates), tuple(spec.notes)),
        regimes=spec.hypotheses[0].map,
    )


class _Search:
    """The logs of the alphas, rates and error. Without known errors their common scale has a closed form, so the first
    rate stays at 1 and the others are relative to it."""

    def __init__(self, likelihood: _Likelihood, split: tuple[str, ...]) -> None:
        self.likelihood, spec = likelihood, likelihood.spec
        regimes, branches = spec.hypotheses[0].regimes, spec.layout.branches
        self.keys = {name: [f"{name}[{r}]" if name in split else name for r in regimes] for name in ("alpha", "sigma2")}
        self.is_profiled = not spec.trait.known_variance.any()
        depth, variances = (
            branches.depth[branches.tip_nodes].mean(),
            [*self.keys["sigma2"], *["sigma2_error"] * spec.has_error],
        )
        self.limits = dict.fromkeys(
            [] if spec.is_brownian else self.keys["alpha"], (math.log(0.01 / depth), math.log(200 / depth))
        )
        self.limits |= dict.fromkeys(list(dict.fromkeys(variances))[self.is_profiled :], (-16.0, 10.0))

    def maximise(self, near: Sequence[float] | None = None) -> dict[str, float]:
        def named(point: Iterable[float]) -> dict[str, float]:
            return dict(zip(self.limits, point, strict=True))

        return named(maximise(lambda point: self.evaluate(named(point))[0], list(self.limits.values()), near))

    def evaluate(self, logs: Mapping[str, float]) -> tuple[float, np.ndarray, dict[str, float]]:
        """The log likelihood, the Gram matrix, and the parameters in the user's units."""
        spec, n = self.likelihood.spec, self.likelihood.n
        values = {self.keys["sigma2"][0]: 1.0} | {key: math.exp(value) for key, value in logs.items()}
        rates = np.array([[values.get(key, 0.0) for key in keys] for keys in self.keys.values()])
        gram, log_norm = self.likelihood.gram(rates, values.get("sigma2_error", 0.0))
        is_finite = np.isfinite(gram).all()
        squares = gram[-1, -1] - gram[-1, :-1] @ _inverse(gram[:-1, :-1]) @ gram[:-1, -1] if is_finite else 0.0
        if not squares > 0:
            return -math.inf, gram, values
        factor = squares / n if self.is_profiled else 1.0
        variance, height = factor * spec.trait.scale**2, spec.layout.height
        units = {"alpha": 1 / height, "sigma2": variance / height, "sigma2_error": variance}
        parameters = {key: float(value * units[key.partition("[")[0]]) for key, value in sorted(values.items())}
        return -0.5 * (log_norm + n * math.log(factor) + squares / factor), gram / factor, parameters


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
