"""Priors as small printable values that PyMC evaluates."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phylocause.graphs.errors import InputError, listing, suggestion
from phylocause.inference.densities import IDENTITY, LOG, LOGIT, Priors, compile_density, log_priors, unconstrain
from phylocause.inference.diagnostics import information_gain

# PyMC's internal parameters, for the families where their order would mislead.
_SHOWN = {
    "Normal": "mu={0}, sigma={1}",
    "LogNormal": "mu={0}, sigma={1}",
    "HalfNormal": "sigma={1}",
    "Exponential": "mean={0}",
    "Gamma": "alpha={0}, scale={1}",
    "StudentT": "nu={0}, mu={1}, sigma={2}",
}
_OUTSIDE = {IDENTITY: (), LOG: (-1e-9, -1.0), LOGIT: (-1e-9, -1.0, 1 + 1e-9, 2.0)}


@dataclass(frozen=True)
class Prior:
    """A PyMC family with its internal parameters, or a distribution built from others, with its description."""

    family: str
    parameters: tuple[float, ...] = ()
    composite: Any = field(default=None, repr=False)

    def __str__(self) -> str:
        shown = [f"{value:.4g}" for value in self.parameters]
        inner = _SHOWN[self.family].format(*shown) if self.family in _SHOWN else ", ".join(shown)
        return f"{self.family}({inner})" if inner else self.family

    @property
    def is_lost(self) -> bool:
        """A composite prior cannot be written to a file, so a loaded fit only describes it."""
        return not self.parameters and self.composite is None

    def dist(self) -> Any:
        from pymc.distributions.shape_utils import change_dist_size

        if self.composite is not None:
            return change_dist_size(self.composite, ())
        if self.is_lost:
            raise InputError(f"A saved fit does not keep the prior {self}. Build the model again with that prior.")
        return make_family(self.family, *map(np.float64, self.parameters))

    @functools.cached_property
    def density(self) -> Any:
        return _family_density(self.family, len(self.parameters)) if self.parameters else compile_density(self.dist, 0)

    def __getstate__(self) -> dict[str, Any]:
        """Compiled code belongs to one process."""
        return {name: value for name, value in vars(self).items() if name != "density"}

    def _remade_by(self) -> tuple[Any, ...]:
        return Prior, self.family, self.parameters

    def typical(self) -> float:
        from pymc.distributions.distribution import support_point

        return float(support_point(self.dist()).eval(mode="FAST_COMPILE"))


def make_family(family: str, *parameters: Any) -> Any:
    """A family's own `dist` takes users' parameters; the one that it inherits takes the internal ones."""
    import pymc as pm

    if family not in pm.distributions.continuous.__all__:  # the name may come from a saved file
        raise InputError(f"'{family}' is not one of PyMC's continuous distributions. Build the model again.")
    return pm.Distribution.dist.__func__(getattr(pm, family), list(parameters))


@functools.cache
def _family_density(family: str, n_parameters: int) -> Any:
    return compile_density(functools.partial(make_family, family), n_parameters)


@dataclass(frozen=True)
class Parameter:
    """One number of a model. Samplers use it standardised; the prior and all results are in the user's units."""

    name: str
    element: str | None
    prior: Prior
    link: int = IDENTITY
    unit: float = 1.0
    offset: float = 0.0
    start: float = 0.0  # standardised

    @property
    def key(self) -> str:
        return self.name if self.element is None else f"{self.name}[{self.element}]"

    @property
    def is_normal(self) -> bool:
        return self.prior.family == "Normal"

    def standard_normal(self) -> tuple[float, float]:
        """The mean and SD of a normal prior, standardised."""
        mean, sd = self.prior.parameters
        return (mean - self.offset) / self.unit, sd / self.unit


def prior_table(parameters: Sequence[Parameter]) -> Priors:
    arguments = np.zeros((len(parameters), 1 + max(len(p.prior.parameters) for p in parameters)))
    for row, parameter in zip(arguments, parameters, strict=True):
        row[1 : 1 + len(parameter.prior.parameters)] = parameter.prior.parameters
    return Priors(
        np.array([parameter.prior.density.address for parameter in parameters], dtype=np.uint64),
        arguments,
        np.array([parameter.link for parameter in parameters]),
        np.array([parameter.offset for parameter in parameters], dtype=float),
        np.array([parameter.unit for parameter in parameters], dtype=float),
    )


def prior_density(parameter: Parameter, points: Any) -> np.ndarray:
    """The log prior density of unconstrained, standardised values."""
    return log_priors(prior_table([parameter]), 0, np.array(points, dtype=float).ravel())


def draw_priors(parameters: Sequence[Parameter], count: int, rng: np.random.Generator) -> np.ndarray:
    """[draw, parameter], standardised."""
    import pymc as pm
    from pymc.distributions.shape_utils import change_dist_size

    dists = [change_dist_size(parameter.prior.dist(), (count,)) for parameter in parameters]
    drawn = pm.draw(dists, random_seed=rng, mode="FAST_COMPILE")
    return np.transpose([(own - p.offset) / p.unit for p, own in zip(parameters, drawn, strict=True)])


def starting_point(parameter: Parameter, rng: np.random.Generator) -> float:
    """An unconstrained value near the usual start, or a typical one where the prior rules that out."""
    point = unconstrain(parameter.link, parameter.start) + rng.uniform(-1, 1)
    if np.isfinite(prior_density(parameter, point)[0]):
        return float(point)
    return float(unconstrain(parameter.link, (parameter.prior.typical() - parameter.offset) / parameter.unit))


def match_priors(
    given: Mapping[str, Any], parameters: Sequence[Parameter], other_keys: Sequence[str] = ()
) -> dict[str, Prior]:
    """The user's priors, under their own keys and those of the parameters that they cover.

    A key for one element beats the key for all."""
    keys = {_plain(key): key for parameter in parameters for key in (parameter.name, parameter.key)}
    priors, valid = {}, [*keys.values(), *other_keys]
    for key, value in given.items():
        if _plain(key) not in keys:
            raise InputError(
                f"This model has no parameter '{key}' to put a prior on.{suggestion(str(key), valid)} "
                f"The keys are {listing(valid, 40)}."
            )
        priors[keys[_plain(key)]] = value if isinstance(value, Prior) else _from_dist(key, value)
    matched = dict(priors)
    for parameter in parameters:
        if prior := priors.get(parameter.key, priors.get(parameter.name)):
            _check_support(parameter, prior)
            matched[parameter.key] = prior
    return matched


def describe_dist(dist: Any) -> str:
    from pymc.printing import str_for_dist

    return str_for_dist(dist).replace("<constant>, ", "")


def information_gains(parameters: Sequence[Parameter], draws: Mapping[str, np.ndarray]) -> dict[str, float]:
    """How far the data moved each parameter from its prior, in nats, from standardised draws."""
    gains = {}
    for parameter in parameters:
        with np.errstate(divide="ignore"):
            u = unconstrain(parameter.link, draws[parameter.key].ravel())
        u = u[np.isfinite(u)]
        if parameter.is_normal:
            mean, sd = parameter.standard_normal()
            log_prior = -0.5 * ((u - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))
        else:
            log_prior = prior_density(parameter, u)
        gains[parameter.key] = information_gain(u, log_prior)
    return gains


def _plain(key: str) -> str:
    return "".join(str(key).split())


def _from_dist(key: str, dist: Any) -> Prior:
    import pymc as pm
    from pytensor.graph.basic import Constant
    from pytensor.graph.traversal import graph_inputs
    from pytensor.tensor import TensorVariable
    from pytensor.tensor.random.op import RNGConsumerOp

    def refuse(problem: str) -> InputError:
        return InputError(f"The prior for '{key}' {problem}. Give a distribution such as pm.Normal.dist(0, 1).")

    op = getattr(getattr(dist, "owner", None), "op", None)
    if not isinstance(op, RNGConsumerOp) or not dist.dtype.startswith("float") or dist.ndim:
        raise refuse("is not one continuous PyMC distribution")
    families = [name for name, cls in vars(pm).items() if getattr(cls, "rv_type", None) is type(op)]
    if families and families[0] in ("Flat", "HalfFlat"):
        raise refuse("is improper, which leaves Bayes factors undefined")
    inputs = [value for value in graph_inputs([dist]) if isinstance(value, TensorVariable)]
    is_simple = bool(families) and families[0] in pm.distributions.continuous.__all__ and families[0] != "Interpolated"
    parameters = op.dist_params(dist.owner) if is_simple else ()  # type: ignore[attr-defined]
    if not all(isinstance(value, Constant) for value in inputs) or pm.pytensorf.rvs_in_graph(parameters):
        raise refuse("has parameters that are not constants")
    if not is_simple:
        prior = Prior(describe_dist(dist), composite=dist)
    else:
        prior = Prior(families[0], tuple(float(value.eval(mode="FAST_COMPILE")) for value in parameters))
    if np.isnan(prior.parameters).any() or not np.isfinite(
        prior_density(Parameter(key, None, prior), prior.typical())[0]
    ):
        raise refuse(f"has invalid parameters, {prior}")
    return prior


def _check_support(parameter: Parameter, prior: Prior) -> None:
    outside = _OUTSIDE[parameter.link]
    if outside and not prior.is_lost and np.isfinite(prior_density(Parameter("", None, prior), outside)).any():
        rule, fix = ("is positive", "HalfNormal") if parameter.link == LOG else ("lies between 0 and 1", "Beta")
        raise InputError(
            f"'{parameter.name}' {rule}, but its prior {prior} allows other values. "
            f"Use a prior such as pm.{fix}.dist, or wrap this one in pm.Truncated.dist."
        )
