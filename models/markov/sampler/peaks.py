"""Normal approximations to the posterior of the log rates, from which chains and importance sampling start."""

import functools

import numpy as np

from phylocause.inference.importance import Bump, normalised
from phylocause.inference.parsimony import parsimony
from phylocause.models.markov.sampler.kernel import find_peak, new_chain
from phylocause.models.markov.spec import MarkovSpec
from phylocause.models.markov.structures import total_length
from phylocause.models.priors import Parameter, Prior, prior_density

# A lower peak than this, beside the highest, holds nothing.
_NEGLIGIBLE = 8.0


@functools.lru_cache(maxsize=64)
def _log_moments(prior: Prior, link: int, unit: float) -> tuple[float, float]:
    grid = np.linspace(-30, 30, 241)
    for _ in range(3):  # each grid is finer, for a narrow prior
        density = prior_density(Parameter("", None, prior, link, unit), grid)
        if not np.isfinite(density).any():
            grid = np.log(prior.typical() / unit) + np.linspace(-0.1, 0.1, 241)
            continue
        weights = normalised(density)
        mean, sd = weights @ grid, max(np.sqrt(weights @ (grid - weights @ grid) ** 2), (grid[1] - grid[0]) / 4)
        grid = np.linspace(mean - 8 * sd, mean + 8 * sd, 81)
    return float(mean), float(sd)


def prior_bump(spec: MarkovSpec) -> Bump:
    centre, sd = np.transpose([_log_moments(rate.prior, rate.link, rate.unit) for rate in spec.rates])
    return Bump(centre, np.diag(sd**2))


def find_peaks(spec: MarkovSpec) -> list[Bump]:
    """The distinct peaks that a few starts reach, highest first."""
    prior, size = prior_bump(spec), len(spec.rates)
    sd = np.sqrt(np.diag(prior.covariance))
    if spec.has_events:
        plain = find_peaks(spec.without_events())[0].centre
        starts = [np.append(plain - shift / 2, plain + shift) for shift in (0.0, 1.5, -1.5)]
        starts.append(np.append(plain, prior.centre))
    else:
        changes = np.mean([parsimony(spec.layout.branches, trait.allowed)[0] for trait in spec.traits])
        frugal = np.log(changes / total_length(spec.layout))
        # Equal rates are a saddle where there are hidden classes, and may lie between two accounts of the root.
        scatter = np.random.default_rng(0).normal(0, 0.7, (3, size))
        starts = [prior.centre, *np.clip(frugal + scatter, prior.centre - 3 * sd, prior.centre + 3 * sd)]
    chain, found = new_chain(spec), []
    for start in starts:
        chain.u[:], hessian = spec.in_class_order(start.reshape(-1, size)).ravel(), np.zeros((len(start),) * 2)
        if (height := find_peak(chain, hessian)) > -np.inf:
            found.append((height, Bump.at_peak(chain.u, hessian, 1.3 * sd.max())))
    found.sort(key=lambda pair: -pair[0])
    peaks: list[Bump] = []
    for height, bump in found:
        if height > found[0][0] - _NEGLIGIBLE and all(np.abs(bump.centre - p.centre).max() > 0.1 for p in peaks):
            peaks.append(bump)
    return peaks or [Bump(np.resize(prior.centre, len(chain.u)), np.diag(np.resize(sd**2, len(chain.u))))]
