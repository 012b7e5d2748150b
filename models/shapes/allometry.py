"""Bayesian allometry: no slope, one slope for all groups, or a slope for each that varies about a common one."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln, softmax

from phylocause.data.shapes.alignment import Shapes, as_shapes
from phylocause.graphs.errors import InputError
from phylocause.inference.densities import LOG
from phylocause.inference.diagnostics import diagnose_draws
from phylocause.inference.importance import Bump, log_sum, normalised
from phylocause.inference.settings import Settings
from phylocause.models.priors import Parameter, Prior, match_priors, prior_density
from phylocause.models.shapes.classical.least_squares import batches
from phylocause.models.shapes.classical.regression import angles_between, pair_index, scored
from phylocause.models.shapes.formulas import build_design, complete_rows, continuous_values, require_groups
from phylocause.models.shapes.shrinkage import Reduced, covariance_parameters, log_density, pymc_density
from phylocause.models.summaries import describe

MOST_GROUPS = 60
# Each model's scales, by the columns that they govern.
_MODELS = {"isometry": (), "common": ("slope_scale",), "separate": ("slope_scale", "slope_spread")}
_SCALE_PRIORS = {"group_scale": 3.0, "slope_scale": 2.0, "slope_spread": 0.5}
_ADAPTATIONS, _PER_ADAPTATION = 12, 400
_MOST_THINNING = 32


@dataclass(frozen=True, eq=False)
class Candidate:
    """One model. Its columns are centred, which integrates out the intercept."""

    response: Reduced
    design: np.ndarray
    parameters: tuple[Parameter, ...]  # sigma, shrinkage, and the scales
    scale_of: np.ndarray  # each column's place in `parameters`

    @cached_property
    def _sums(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scores = self.response.scores
        return self.design.T @ self.design, self.design.T @ scores, (scores**2).sum(axis=0)

    def _precision(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By draw: the coefficients' precision and X'Y, both in units of the prior's scales, and those scales."""
        (xx, xy, _), scales = self._sums, values[:, self.scale_of, None]
        return np.eye(len(xx)) + xx * scales * scales.swapaxes(1, 2), xy * scales, scales

    def log_likelihood(self, values: np.ndarray) -> np.ndarray:
        """The scores are orthogonal, so no determinant is larger than the design."""
        sigma, shrinkage, squares = values[:, 0], values[:, 1], self._sums[2]
        (precision, cross, _), prior = self._precision(values), (shrinkage * sigma**2)[:, None]
        rows = np.linalg.slogdet(precision)[1]
        left = np.linalg.slogdet(precision - (cross / (prior + squares)[:, None]) @ cross.swapaxes(1, 2))[1]
        scatter = np.log1p(squares / prior).sum(axis=1) + left - rows
        return log_density(
            len(self.design) - 1, self.response.dimension, shrinkage, sigma, rows, scatter, np.log, gammaln
        )

    def log_posterior(self, u: np.ndarray) -> np.ndarray:
        pieces = np.array_split(np.exp(u.clip(-30, 20)), len(list(batches(len(u), max(self._sums[1].size, 1000)))))
        total = np.concatenate(list(map(self.log_likelihood, pieces)))
        total += sum(prior_density(parameter, own) for parameter, own in zip(self.parameters, u.T, strict=True))
        return np.where(np.isfinite(total), total, -np.inf)

    def coefficients(self, values: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Combinations of coefficients [draw, combination, dimension], one matrix t for each row of values."""
        (precision, cross, scales), q, k = self._precision(values), self.response.dimension, len(wanted)
        covariance = np.linalg.inv(precision)
        mixing = wanted * scales.swapaxes(1, 2)
        rank, prior = cross.shape[2], (values[:, 1] * values[:, 0] ** 2)[:, None, None]
        # The scatter is D - F'F for a diagonal D, and its root is (I - G'HG) sqrt(D), where G = F / sqrt(D).
        root = np.sqrt(prior + np.pad(self._sums[2], (0, q - rank)))
        g = np.linalg.solve(np.linalg.cholesky(precision), cross) / root[..., :rank]
        shares, axes = np.linalg.eigh(g @ g.swapaxes(1, 2))
        g = axes.swapaxes(1, 2) @ g
        noise = rng.standard_normal((len(values), k, q))
        noise[..., :rank] -= (noise[..., :rank] @ g.swapaxes(1, 2) / (1 + np.sqrt((1 - shares).clip(0)))[:, None]) @ g
        # Bartlett's factor of a Wishart matrix.
        df = values[:, 1, None] + len(self.design) - 1 + k - 1 - np.arange(k)
        bartlett = np.tril(rng.standard_normal((len(values), k, k)), -1) + np.sqrt(rng.chisquare(df))[
            ..., None
        ] * np.eye(k)
        spread = np.linalg.cholesky(mixing @ covariance @ mixing.swapaxes(1, 2) * (1 + 1e-12 * np.eye(k)))
        drawn = spread @ np.linalg.solve(bartlett.swapaxes(1, 2), noise * root)
        drawn[..., :rank] += mixing @ covariance @ cross
        return drawn

    def pymc(self) -> Any:
        import pymc as pm

        with pm.Model() as model:
            own = [model.register_rv(p.prior.dist(), p.name) / np.float64(p.unit) for p in self.parameters]
            both, scales = np.hstack([self.design, self.response.scores]), [own[place] for place in self.scale_of]
            n, q, widths = len(both) - 1, self.response.dimension, (len(scales), self.response.scores.shape[1])
            pm.Potential("shape", pymc_density(both.T @ both, 0.0, n, q, own[1], own[0], scales, widths))
        return model


@dataclass(frozen=True, eq=False)
class AllometrySpec:
    shapes: Shapes
    group: str | None
    x: str
    priors: dict[str, Prior]

    @cached_property
    def variables(self) -> dict[str, Any]:
        groups = {self.group: self.shapes.groups(self.group)} if self.group else {}
        return {self.x: continuous_values(self.shapes, self.x)} | groups

    @cached_property
    def groups(self) -> pd.Categorical:
        return self.variables[self.group] if self.group else pd.Categorical(["all"] * len(self.shapes))

    @cached_property
    def spread(self) -> float:
        """The SD of x within groups."""
        return math.sqrt(pd.Series(self.variables[self.x]).groupby(self.groups.codes).var().mean())

    @cached_property
    def response(self) -> Reduced:
        return Reduced.of(
            self.shapes.coordinates[self.shapes.order].reshape(len(self.shapes), -1), self.shapes.dimension
        )

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        scales = [
            Parameter(name, None, Prior("HalfNormal", (0.0, sd)), LOG, start=sd / 2)
            for name, sd in _SCALE_PRIORS.items()
        ]
        own = [*covariance_parameters(None, self.response.scale), *(scales if self.group else scales[1:2])]
        return {p.name: dataclasses.replace(p, prior=self.priors.get(p.name, p.prior)) for p in own}

    @cached_property
    def candidates(self) -> dict[str, Candidate]:
        codes, x = self.groups.codes[self.shapes.order], self.variables[self.x][self.shapes.order] / self.spread
        members = np.eye(len(self.groups.categories))[codes]
        within = x - members @ (x @ members / members.sum(axis=0))
        blocks = {"group_scale": members, "slope_scale": x[:, None], "slope_spread": members * within[:, None]}
        candidates = {}
        for model, slopes in list(_MODELS.items())[: 3 if self.group else 2]:
            names = ["group_scale"] * bool(self.group) + list(slopes)
            design = np.hstack([np.zeros((len(x), 0)), *(blocks[name] for name in names)])
            scale_of = np.repeat(np.arange(len(names)) + 2, [blocks[name].shape[1] for name in names]).astype(int)
            parameters = tuple(self.parameters[name] for name in ("sigma", "shrinkage", *names))
            candidates[model] = Candidate(self.response, design - design.mean(axis=0), parameters, scale_of)
        return candidates


@dataclass(frozen=True, eq=False)
class AllometryRecord:
    spec: AllometrySpec
    settings: Settings
    models: pd.DataFrame
    slope_lengths: pd.DataFrame
    angles: pd.DataFrame
    slopes: np.ndarray  # posterior means, as [group, point, axis]
    points: pd.DataFrame
    parameters: pd.DataFrame
    draws: dict[str, np.ndarray]  # of the fullest model
    problems: list[str]


def specify_allometry(given: Any, group: str | None, x: str, priors: Mapping[str, Any] | None) -> AllometrySpec:
    shapes, variables = complete_rows(shapes := as_shapes(given), AllometrySpec(shapes, group, x, {}).variables)
    if group:
        require_groups(variables[group], group, 3, "a slope in each")
        if len(variables[group].categories) > MOST_GROUPS:
            raise InputError(f"'{group}' has over {MOST_GROUPS} groups. For many species, use a tree and pc.Model.")
    build_design([(name,) for name in variables], variables)
    if not len(shapes.pca().variances):
        raise InputError("All the specimens have the same shape, so there is nothing to explain.")
    default = AllometrySpec(shapes, group, x, {})
    return AllometrySpec(shapes, group, x, match_priors(priors or {}, list(default.parameters.values())))


def _proposal(candidate: Candidate, rng: np.random.Generator) -> Bump:
    bump = Bump(np.log([parameter.start for parameter in candidate.parameters]), np.eye(len(candidate.parameters)))
    for _ in range(_ADAPTATIONS):
        u = bump.draw(_PER_ADAPTATION, rng)
        bump = bump.refitted(u, candidate.log_posterior(u) - bump.log_density(u))
    return Bump(bump.centre, 1.5 * bump.covariance)


def _weighted(candidate: Candidate, bump: Bump, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A scale that may be near zero has a long tail in logs, so a tenth of the draws come from a wider bump."""
    wide = Bump(bump.centre, 9 * bump.covariance)
    u = np.where(rng.random((count, 1)) < 0.1, wide.draw(count, rng), bump.draw(count, rng))
    proposed = np.logaddexp(math.log(0.9) + bump.log_density(u), math.log(0.1) + wide.log_density(u))
    return u, candidate.log_posterior(u) - proposed


def _walk(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The states of an independence sampler that is offered these draws in turn."""
    weights, states = log_weights.tolist(), [int(rng.choice(len(log_weights), p=normalised(log_weights)))]
    for offer, slack in enumerate(rng.standard_exponential(len(weights)).tolist()):
        states.append(offer if weights[offer] + slack > weights[states[-1]] else states[-1])
    return np.array(states[1:])


def fit_allometry(spec: AllometrySpec, settings: Settings) -> AllometryRecord:
    """Importance sampling gives each model's evidence, and the same proposal drives the fullest model's chains."""
    total, evidence = settings.draws * settings.chains, {}
    for (name, candidate), rng in zip(spec.candidates.items(), settings.generators(0, 3), strict=False):
        bump = _proposal(candidate, rng)
        weights = _weighted(candidate, bump, 4000, rng)[1]
        evidence[name] = float(log_sum(weights)), math.sqrt((normalised(weights) ** 2).sum() - 1 / len(weights))
    thinning, cap = min(2, settings.max_thinning or 2), settings.max_thinning or _MOST_THINNING
    while True:
        runs = [_weighted(candidate, bump, settings.draws * thinning, rng) for _ in range(settings.chains)]
        values = np.exp([u[_walk(weights, rng)[thinning - 1 :: thinning]] for u, weights in runs])
        draws = {p.name: p.unit * values[..., place] for place, p in enumerate(candidate.parameters)}
        diagnostics = diagnose_draws(draws)
        if diagnostics.converged or thinning >= cap or total <= 400:
            break
        thinning = min(thinning * 4, cap)

    levels, response = list(spec.groups.categories), spec.response
    count, upper = len(levels), np.triu_indices(len(levels), 1)
    wanted = np.hstack([np.zeros((count, count)), np.ones((count, 1)), np.eye(count)]) if spec.group else np.eye(1)
    flat, mean, lengths, angles = values.reshape(total, -1), np.zeros((count, response.dimension)), [], []
    for piece in np.array_split(flat, len(list(batches(total, 4 * wanted.shape[1] * response.dimension)))):
        slopes = candidate.coefficients(piece, wanted, rng) * response.scale / spec.spread
        mean += slopes.sum(axis=0) / total
        lengths.append(np.linalg.norm(slopes, axis=2))
        angles.append(angles_between(slopes)[:, *upper])
    vectors = (mean[:, : len(response.axes)] @ response.axes).reshape(count, *spec.shapes.consensus.shape)
    logs, errors = np.transpose(list(evidence.values()))
    models = {"weight": softmax(logs), "log_bf": logs - logs.max(), "log_bf_se": errors}
    shapes, chains = spec.shapes, (settings.chains, settings.draws, -1)
    parameters = describe(np.column_stack([own.ravel() for own in draws.values()]), list(draws)).join(diagnostics.table)
    draws |= {"slope_length": np.concatenate(lengths).reshape(chains)}
    draws |= {"angle": np.concatenate(angles).reshape(chains)} if spec.group else {}
    return AllometryRecord(
        spec,
        settings,
        pd.DataFrame(models, pd.Index(list(evidence), name="model")),
        describe(np.concatenate(lengths), pd.Index(levels, name="group")),
        describe(np.concatenate(angles), pair_index(levels)),
        vectors,
        scored(
            spec.variables,
            shapes.coordinates - shapes.coordinates.mean(axis=0),
            vectors.mean(axis=0),
            shapes.table.index,
        ),
        parameters.rename_axis("parameter"),
        draws,
        diagnostics.problems,
    )
