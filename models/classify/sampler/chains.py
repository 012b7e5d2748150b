"""Draws from the classifier's posterior on one tree, given the labelled species alone.

The label is observed, so its half and the features' half are independent, and each has its own chains.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from phylocause.inference.diagnostics import LEAST_ESS, Diagnostics, diagnose_draws
from phylocause.inference.importance import Bump
from phylocause.inference.settings import Settings
from phylocause.models.classify.sample import STRANGER
from phylocause.models.classify.sampler.features import Features
from phylocause.models.classify.sampler.labels import InheritedLabels, Labels
from phylocause.models.classify.sampler.scalars import Proposal, find_peak, metropolis

type Arrays = dict[str, np.ndarray]

# Beyond this, class means and covariances stay integrated out, since their draws would outgrow the data.
MOST_DRAWN_FEATURES = 12
_STEPS_PER_SWEEP, _WARM_STAGES, _WARM_SWEEPS, _BURN = 2, 3, 40, 20
_MOST_THINNING, _MOST_ATTEMPTS, _NEARLY_INDEPENDENT = 64, 5, 0.6


@dataclass(frozen=True, eq=False)
class Draws:
    """`posterior` is by chain and draw, in the user's units. The others are the draws that predictions average over."""

    posterior: Arrays
    feature_points: np.ndarray
    latent: np.ndarray  # [draw, missing or noisy value]
    label_points: np.ndarray
    diagnostics: Diagnostics | None = None
    thinning: int = 1


def at_mode(features: Features, labels: Labels) -> Draws:
    """With no tree and exact values, the three scalars at their mode. All else is still integrated out."""
    peak = find_peak(functools.partial(features.log_density, values=features.start_values), features.start)
    return Draws({}, peak[None], np.zeros((1, 0)), labels.averaged(peak, np.array([STRANGER])))


def sample_posterior(
    features: Features, labels: Labels, settings: Settings, n_kept: int, rng: np.random.Generator, *, check: bool = True
) -> Draws:
    """Thinning grows until the diagnostics pass. `n_kept` draws, evenly spaced, serve for predictions."""
    total = settings.chains * settings.draws
    kept = np.unique(np.linspace(0, total - 1, n_kept).round().astype(int))
    halves = [_feature_sampler(features, settings, kept, rng), _label_sampler(labels, settings, rng)]
    found: Arrays = {}
    cap, thinnings, tables = settings.max_thinning or _MOST_THINNING, [], []
    for run in halves:
        thinning = min(math.ceil(4 * LEAST_ESS / total), 4, cap) if check else 2
        for attempt in range(1, _MOST_ATTEMPTS + 1):
            arrays = run(thinning)
            diagnostics = diagnose_draws(_scalars_of(arrays)) if check else None
            if (
                not diagnostics
                or not len(diagnostics.table)
                or diagnostics.converged
                or thinning >= cap
                or total <= LEAST_ESS
                or attempt == _MOST_ATTEMPTS
            ):
                break
            # Few draws can fail by chance alone, and thinning them further would only take longer.
            if not diagnostics.table["ess_bulk"].min() > _NEARLY_INDEPENDENT * total:
                thinning = min(3 * thinning, cap)
        found |= arrays
        tables += [diagnostics.table] if diagnostics and len(diagnostics.table) else []
        thinnings.append(thinning)
    points = [found.pop(name).reshape(total, -1)[kept] for name in ("_feature_points", "_label_points")]
    latent = found.pop("_latent")
    return Draws(
        found, points[0], latent, points[1], Diagnostics(pd.concat(tables), 0) if check else None, max(thinnings)
    )


def _scalars_of(arrays: Arrays) -> Arrays:
    """Given exact values, class means and covariances are drawn independently, and need no check."""
    scalars = {name: draws for name, draws in arrays.items() if draws.ndim == 2 and not name.startswith("_")}
    if "covariance" in arrays and arrays["_latent"].size:
        variances = np.diagonal(arrays["covariance"], axis1=3, axis2=4)
        for name, draws in {"variance": variances, "class_mean": arrays["class_mean"]}.items():
            scalars |= {f"{name}{list(at)}": draws[:, :, at[0], at[1]] for at in np.ndindex(draws.shape[2:])}
    return scalars


def _walk(
    density: Callable[[np.ndarray], np.ndarray],
    proposal: Proposal,
    point: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    points = np.vstack([point, proposal.draw(steps, rng)])
    return points[metropolis(density(points) - proposal.log_density(points), rng)]


def _label_sampler(labels: Labels, settings: Settings, rng: np.random.Generator) -> Callable[[int], Arrays]:
    shape = (settings.chains, settings.draws)
    if not isinstance(labels, InheritedLabels):
        shares = labels.exact_draws(math.prod(shape), rng).reshape(*shape, -1)
        return lambda _: {"_label_points": shares} | ({"frequency": shares} if labels.fixed is None else {})
    proposal = Proposal.learn(labels.log_density, labels.start, rng)

    def run(thinning: int) -> Arrays:
        nonlocal proposal
        steps, starts = _BURN + shape[1] * thinning, proposal.draw(shape[0], rng)
        points = np.array([_walk(labels.log_density, proposal, own, steps, rng)[_BURN::thinning] for own in starts])
        proposal = proposal.refitted(np.concatenate(points))
        return {own.name: own.value(points[:, :, k]) for k, own in enumerate(labels.scalars)} | {
            "_label_points": points
        }

    return run


def _feature_sampler(
    model: Features, settings: Settings, kept: np.ndarray, rng: np.random.Generator
) -> Callable[[int], Arrays]:
    shape, has_latent = (settings.chains, settings.draws), bool(model.is_latent.any())

    def given(values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return functools.partial(model.log_density, values=values)

    def sweep(point: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = model.impute(point, values, rng)
        return _walk(given(values), proposal, point, _STEPS_PER_SWEEP, rng)[-1], values

    proposal = Proposal.learn(given(model.start_values), model.start, rng)
    state = (proposal.bump.centre, model.start_values)
    for _ in range(_WARM_STAGES * has_latent):
        visited = [(state := sweep(*state))[0] for _ in range(_WARM_SWEEPS)]
        bump = Proposal.learn(given(state[1]), model.start, rng).bump
        covariance = 0.7 * (bump.covariance + np.cov(np.transpose(visited)))
        proposal = Proposal(Bump((bump.centre + np.mean(visited, axis=0)) / 2, covariance))

    def run(thinning: int) -> Arrays:
        nonlocal proposal
        pieces, latent, wanted = [], [], set(kept.tolist())
        for point in proposal.draw(shape[0], rng):
            if not has_latent:
                walked = _walk(given(model.start_values), proposal, point, _BURN + shape[1] * thinning, rng)
                pieces.append(_regression(model, walked[_BURN::thinning], model.start_values, rng))
                continue
            values = state[1]
            for step in range(-_BURN, shape[1] * thinning):
                point, values = sweep(point, values)
                if step >= 0 and step % thinning == 0:
                    latent += [values[model.is_latent]] * (len(pieces) in wanted)
                    pieces.append(_regression(model, point[None], values, rng))
        arrays = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        points = arrays["_feature_points"]
        proposal = proposal.refitted(points)
        arrays |= {scalar.name: scalar.value(u) for scalar, u in zip(model.scalars, points.T, strict=True)}
        arrays = {name: own.reshape(*shape, *own.shape[1:]) for name, own in arrays.items()}
        return arrays | {"_latent": np.reshape(latent, (len(kept), model.is_latent.sum()))}

    return run


def _regression(model: Features, points: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> Arrays:
    """The scalars, and a draw of all that was integrated out."""
    p, arrays = model.n_features, {"_feature_points": points}
    if p > MOST_DRAWN_FEATURES or not all(group.any() for group in model.groups):
        return arrays
    drawn = [posterior.draw(rng) for posterior in model.posteriors(points, values) if posterior]
    return arrays | model.in_units(*(np.stack(own, axis=1) for own in zip(*drawn, strict=True)))
