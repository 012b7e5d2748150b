"""Bayesian allometry."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from phylocause.arrays import DRAWS
from phylocause.data.shapes.alignment import Shapes
from phylocause.inference.settings import settings
from phylocause.models.shapes.allometry import fit_allometry, specify_allometry
from phylocause.models.shapes.formulas import LOG_SIZE
from phylocause.shapes.analysis import Analysis, Figures, Seed, Tables
from phylocause.wording import interval, joined

_MEANINGS = {"isometry": "no slope", "common": "one slope for all", "separate": "a slope for each group"}
_MOST_NAMED = 3


def posterior_tree(arrays: Mapping[str, tuple[tuple[str, ...], np.ndarray]], coords: Mapping[str, Any]) -> xr.DataTree:
    shape = next(iter(arrays.values()))[1].shape
    counts = {name: np.arange(size) for name, size in zip(DRAWS, shape, strict=False)}
    posterior = xr.Dataset(
        {name: ((*DRAWS, *dims), array) for name, (dims, array) in arrays.items()}, counts | dict(coords)
    )
    return xr.DataTree.from_dict({"posterior": posterior})


class Allometry(Analysis):
    """No slope, a common slope and separate slopes, weighed against one another.

    Attributes:
        models: Each model's `weight`, at equal prior odds, and its log Bayes factor against the best.
        slope_lengths, angles: Under the fullest model, with 95% intervals. Angles are in degrees.
        slopes: Its posterior means, as [group, point, axis].
    """

    title = "Bayesian allometry"

    @property
    def shapes(self) -> Shapes:
        return self.spec.shapes

    @property
    def weights(self) -> Any:
        return self.models["weight"]

    @cached_property
    def pymc_models(self) -> dict[str, Any]:
        """Each model in PyMC, with its coefficients and covariance integrated out."""
        return {name: candidate.pymc() for name, candidate in self.spec.candidates.items()}

    @property
    def pymc(self) -> Any:
        return list(self.pymc_models.values())[-1]

    @cached_property
    def idata(self) -> xr.DataTree:
        dims = {"slope_length": ("group",), "angle": ("pair",)}
        coords = {"group": list(self.slope_lengths.index), "pair": [" and ".join(pair) for pair in self.angles.index]}
        arrays = {name: (dims.get(name, ()), own) for name, own in self.draws.items()}
        return posterior_tree(arrays, coords if self.spec.group else {"group": coords["group"]})

    def _sentences(self) -> list[str]:
        weights = joined(f"{weight:.3f} for {_MEANINGS[name]}" for name, weight in self.weights.items())
        said = [f"For shape on {self.spec.x} among {len(self.shapes):,} specimens, the weights are {weights}."]
        if not self.spec.group:
            return [*said, f"If there is a slope, its length is {interval(self.slope_lengths.iloc[0])}."]
        widest = self.angles.sort_values("mean", ascending=False)[:_MOST_NAMED]
        angles = joined(f"{interval(row)} for {' and '.join(pair)}" for pair, row in widest.iterrows())
        lead = "angle between trajectories is" if len(self.angles) <= _MOST_NAMED else "widest angles are"
        return [
            *said,
            f"If slopes differ, the {lead}, in degrees, {angles}. An angle cannot be negative, so its interval never "
            "holds zero: judge a difference by the weights.",
        ]

    def _tables(self) -> Tables:
        angles = {"angles": (self.angles, "Degrees between trajectories, with 95% intervals.")}
        return {
            "models": (self.models, "Weights at equal prior odds, and log Bayes factors against the best."),
            **(angles if self.spec.group else {}),
            "slopes": (self.slope_lengths, "Slopes' lengths, with 95% intervals."),
            "parameters": (self.parameters, "The fullest model's parameters."),
        }

    def _figures(self) -> Figures:
        return {
            "posterior": ("trends.allometry_figure", "The models' weights, and the posterior of each angle or slope."),
            "scores": ("trends.scores_figure", "Each specimen's shape, projected onto the mean slope."),
        }


def allometry(
    shapes: Any,
    group: str | None = None,
    x: str = LOG_SIZE,
    *,
    priors: Mapping[str, Any] | None = None,
    draws: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    seed: Seed = None,
    progress: bool | None = None,
    max_thinning: int | None = None,
) -> Allometry:
    """Whether shape changes with x, and alike in all groups. There may be more coordinates than specimens.

    `priors` takes PyMC distributions for "sigma", "shrinkage", "group_scale", "slope_scale" and "slope_spread". The
    other keywords are those of `Model.fit`; a fit is too short to need `cores` or `progress`.
    """
    chosen = settings(draws, chains, cores, seed, max_thinning)
    result = Allometry(fit_allometry(specify_allometry(shapes, group, x, priors), chosen))
    result._warn_if_unconverged()
    return result
