"""The two priors that are not on one continuous number: on the number of shifts, and on the weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp

from phylocause.graphs.errors import InputError, listing
from phylocause.inference.densities import LOGIT
from phylocause.models.priors import Parameter, Prior, describe_dist, match_priors

EVENTS = "events"


@dataclass(frozen=True)
class CountPrior:
    description: str
    log_pmf: tuple[float, ...]  # from no shift to one on every branch

    def __str__(self) -> str:
        return self.description

    @property
    def n_branches(self) -> int:
        return len(self.log_pmf) - 1

    @property
    def log_weight(self) -> np.ndarray:
        """The log prior of any one set of k branches, by k, with an impossible k at the end."""
        k, n = np.arange(self.n_branches + 1), self.n_branches
        return np.append(self.log_pmf + gammaln(k + 1) + gammaln(n - k + 1) - gammaln(n + 1), -np.inf)

    @property
    def branch_probability(self) -> float:
        return float(np.exp(self.log_pmf) @ np.arange(self.n_branches + 1)) / self.n_branches

    def draw(self, rng: np.random.Generator) -> int:
        return int(np.argmax(self.log_pmf + rng.gumbel(size=len(self.log_pmf))))


def count_prior(given: Any, n_tips: int, n_branches: int) -> CountPrior:
    """The default is geometric. Its odds for one more shift never fall, so the data set the count."""
    if isinstance(given, CountPrior):
        return given
    counts = np.arange(n_branches + 1)
    if given is None:
        mean = np.sqrt(n_tips) / 4
        description, log_pmf = f"Geometric from 0, with mean {mean:.3g}", counts * np.log(mean / (1 + mean))
    else:
        import pymc as pm

        if not getattr(given, "owner", None) or not given.dtype.startswith("int") or given.ndim:
            raise InputError(
                "The prior for 'n_events' must be one discrete PyMC distribution, such as pm.Poisson.dist(2)."
            )
        description, log_pmf = describe_dist(given), pm.logp(given, counts).eval(mode="FAST_COMPILE")
        if not np.isfinite(log_pmf).any():
            raise InputError(f"The prior for 'n_events' allows no number from 0 to the tree's {n_branches} branches.")
        if (np.diff(np.flatnonzero(np.isfinite(log_pmf))) > 1).any():
            raise InputError(
                "The prior for 'n_events' has a gap, which the sampler cannot cross. Allow the numbers in it."
            )
    return CountPrior(description, tuple((log_pmf - logsumexp(log_pmf)).tolist()))


@dataclass(frozen=True)
class WeightPrior:
    """A Dirichlet, or with two components any prior on the weight of the first hypothesis."""

    concentration: dict[str, float]
    single: Prior | None = None

    def __str__(self) -> str:
        return str(self.single or f"Dirichlet({', '.join(f'{a:.3g}' for a in self.concentration.values())})")

    def sticks(self, components: Sequence[str]) -> tuple[Parameter, ...]:
        """Each component but the last takes a share of what is left. Under a Dirichlet those are independent betas."""
        alphas = [self.concentration.get(name, 1.0) for name in components]
        return tuple(
            Parameter("weight", name, self.single or Prior("Beta", (alphas[i], sum(alphas[i + 1 :]))), LOGIT, start=0.5)
            for i, name in enumerate(components[:-1])
        )


def weight_prior(given: Any, components: Sequence[str]) -> WeightPrior:
    """`components` is in the order that users see: "events" first."""
    if isinstance(given, WeightPrior):
        return given
    if given is None:
        return WeightPrior(dict.fromkeys(components, 1.0))
    import pymc as pm

    op = getattr(getattr(given, "owner", None), "op", None)
    if isinstance(op, pm.Dirichlet.rv_type):
        alphas = given.owner.inputs[-1].eval(mode="FAST_COMPILE")
        if alphas.shape == (len(components),) and (alphas > 0).all():
            return WeightPrior(dict(zip(components, map(float, alphas), strict=True)))
    elif len(components) == 2 and getattr(given, "ndim", 1) == 0:
        share = Parameter("weight", None, Prior("Uniform", (0.0, 1.0)), LOGIT)
        return WeightPrior(dict.fromkeys(components, 1.0), match_priors({"weight": given}, [share])["weight"])
    raise InputError(
        "The prior for 'weight' must be a pm.Dirichlet.dist with a positive number for each of "
        f"{listing(components, 12)}, "
        "or with one hypothesis a prior on its weight, such as pm.Beta.dist(1, 1)."
    )
