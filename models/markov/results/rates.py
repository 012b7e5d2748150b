"""Draws of rates, summarised."""

import numpy as np
import pandas as pd

from phylocause.inference.diagnostics import information_gain
from phylocause.inference.importance import normalised
from phylocause.models.markov.sampler.peaks import prior_bump
from phylocause.models.markov.spec import MarkovSpec
from phylocause.models.priors import prior_density
from phylocause.models.summaries import BARELY_INFORMED, describe

_PRIOR_DRAWS = 4000


def rate_table(spec: MarkovSpec, rates: np.ndarray) -> pd.DataFrame:
    """From [draw, rate] for a tree of height 1, in the tree's own units."""
    table = describe(rates / spec.layout.height, list(spec.structure.labels)).rename_axis("change")
    table.insert(0, "median", np.median(rates, axis=0) / spec.layout.height)
    return table.assign(informed=rate_gains(spec, rates) >= BARELY_INFORMED)


def rate_gains(spec: MarkovSpec, rates: np.ndarray) -> np.ndarray:
    """How far the data moved each rate from its prior, in nats."""
    logs = np.log(np.maximum(rates.T, 1e-300))
    if len(spec.relabellings) == 1:
        priors = list(map(prior_density, spec.rates, logs))
    else:  # naming the classes from slow to fast moves their rates even without data, so the prior is sorted too
        priors = list(map(_log_density, spec.in_class_order(_prior_logs(spec)).T, logs))
    return np.array(list(map(information_gain, logs, priors)))


def _prior_logs(spec: MarkovSpec) -> np.ndarray:
    """[draw, rate], from a fine grid, which needs no PyMC."""
    bump, rng = prior_bump(spec), np.random.default_rng(0)
    grids = bump.centre[:, None] + np.outer(np.sqrt(np.diag(bump.covariance)), np.linspace(-8, 8, 801))
    weights = map(normalised, map(prior_density, spec.rates, grids))
    return np.transpose([rng.choice(grid, _PRIOR_DRAWS, p=own) for grid, own in zip(grids, weights, strict=True)])


def _log_density(sample: np.ndarray, points: np.ndarray) -> np.ndarray:
    from scipy.stats import gaussian_kde

    grid = np.linspace(points.min(), points.max(), 64)
    return np.interp(points, grid, gaussian_kde(sample).logpdf(grid))
