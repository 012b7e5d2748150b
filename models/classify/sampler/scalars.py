"""The few scalars that are left once all that is conjugate is integrated out, and an independence sampler for them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_expit

from phylocause.inference.importance import Bump

# Takes unconstrained points as [point, scalar].
type Density = Callable[[np.ndarray], np.ndarray]

_WIDE_SHARE, _WIDENING, _WIDEST_SD = 0.15, 3.0, 2.5
_ROUNDS, _TRIALS = 2, 250
_STEP = 1e-4
_FARTHEST = 30.0


@dataclass(frozen=True)
class Scalar:
    """By default LogNormal(centre, sd), or Uniform(0, 1) where there is no `sd`."""

    name: str
    centre: float = 0.0
    sd: float | None = None
    prior: Any = None  # the user's, in place of the default

    def __str__(self) -> str:
        default = f"LogNormal(mu={self.centre:.4g}, sigma={self.sd:g})" if self.sd else "Uniform(0, 1)"
        return str(self.prior or default)

    def value(self, u: np.ndarray) -> np.ndarray:
        u = np.clip(u, -_FARTHEST, _FARTHEST)
        return np.exp(u) if self.sd else expit(u)

    def log_prior(self, u: np.ndarray) -> np.ndarray:
        if self.prior is not None:
            from phylocause.models.priors import prior_density

            return prior_density(_parameter(self.name, self.prior), u)
        return -0.5 * ((u - self.centre) / self.sd) ** 2 if self.sd else log_expit(u) + log_expit(-u)

    def dist(self) -> Any:
        import pymc as pm

        if self.prior is not None:
            return self.prior.dist()
        return pm.LogNormal.dist(self.centre, self.sd) if self.sd else pm.Uniform.dist(0, 1)


def _parameter(name: str, prior: Any) -> Any:
    from phylocause.inference.densities import LOG, LOGIT
    from phylocause.models.priors import Parameter

    return Parameter(name, None, prior, LOGIT if name in ("pagel_lambda", "epsilon") else LOG)


def read_priors(given: Mapping[str, Any], has_tree: bool) -> dict[str, Any]:
    if not given:
        return {}
    from phylocause.models.priors import match_priors

    names = ["separation", "shrinkage", "typical_variance", *["pagel_lambda", "rate", "epsilon"] * has_tree]
    return match_priors(given, [_parameter(name, None) for name in names])


def log_prior(scalars: Sequence[Scalar], points: np.ndarray) -> np.ndarray:
    return np.sum([scalar.log_prior(u) for scalar, u in zip(scalars, points.T, strict=False)], axis=0)


def find_peak(density: Density, start: np.ndarray) -> np.ndarray:
    from scipy.optimize import minimize

    steps = _STEP * np.vstack([np.zeros(len(start)), np.eye(len(start)), -np.eye(len(start))])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        values = np.maximum(density(point + steps), -1e12)
        return -values[0], (values[1 + len(start) :] - values[1 : 1 + len(start)]) / (2 * _STEP)

    bounds = [(centre - _FARTHEST / 2, centre + _FARTHEST / 2) for centre in start]
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-10}).x


@dataclass(frozen=True, eq=False)
class Proposal:
    """A bump on the posterior, and a wider one that guards its tails."""

    bump: Bump

    @classmethod
    def learn(cls, density: Density, start: np.ndarray, rng: np.random.Generator) -> "Proposal":
        # A user's prior may rule the usual start out.
        tries = start + np.vstack([0 * start, 3 * rng.standard_normal((40, len(start)))])
        peak, step = find_peak(density, tries[density(tries).argmax()]), 0.05 * np.eye(len(start))
        corners = [
            density((peak + a * step[:, None] + b * step).reshape(-1, len(peak))) * a * b
            for a in (1, -1)
            for b in (1, -1)
        ]
        with np.errstate(invalid="ignore"):
            hessian = np.nan_to_num(np.sum(corners, axis=0), posinf=0, neginf=0).reshape(step.shape) / 0.1**2
        proposal = cls(Bump.at_peak(peak, hessian, _WIDEST_SD))
        for _ in range(_ROUNDS):
            points = proposal.draw(_TRIALS + 10 * len(start) ** 2 // 4, rng)
            proposal = cls(proposal.bump.refitted(points, density(points) - proposal.log_density(points)))
        return proposal

    def refitted(self, draws: np.ndarray) -> "Proposal":
        return Proposal(self.bump.refitted(draws, np.zeros(len(draws))))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        stretch = np.where(rng.random((count, 1)) < _WIDE_SHARE, math.sqrt(_WIDENING), 1.0)
        return self.bump.centre + stretch * (self.bump.draw(count, rng) - self.bump.centre)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        narrowed = self.bump.centre + (points - self.bump.centre) / math.sqrt(_WIDENING)
        wide = self.bump.log_density(narrowed) - points.shape[1] / 2 * math.log(_WIDENING)
        return np.logaddexp(math.log(1 - _WIDE_SHARE) + self.bump.log_density(points), math.log(_WIDE_SHARE) + wide)


def metropolis(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The point that the chain holds after each proposal. It starts at point 0, and the others are proposed in turn."""
    weights, held, path = log_weights.tolist(), 0, []
    for proposed, slack in enumerate(rng.standard_exponential(len(weights) - 1).tolist(), 1):
        held = proposed if weights[proposed] + slack > weights[held] else held
        path.append(held)
    return np.array(path)
