"""PyMC's own log densities, compiled so that kernels can call them by address.

A family is compiled once with its parameters as inputs, so a new data set compiles nothing.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from phylocause.inference.jit import inline, kernel

IDENTITY, LOG, LOGIT = range(3)
# The index of something that a model does not have.
NONE = -1


class Priors(NamedTuple):
    """The priors of some scalars. Each is sampled as `u`, used as `inverse link(u)`, and shown in the user's units."""

    address: np.ndarray
    arguments: np.ndarray  # for each scalar: room for its value, then its prior's parameters
    link: np.ndarray
    offset: np.ndarray  # the user's value is offset + unit * value
    unit: np.ndarray

    def for_thread(self) -> "Priors":
        """Evaluating a prior writes to its arguments, so each thread needs its own."""
        return self._replace(arguments=self.arguments.copy())


def compile_density(make: Callable[..., Any], n_parameters: int) -> Any:
    """A C function of one pointer, to (value, *parameters), for the distribution `make(*parameters)`."""
    import pymc as pm
    import pytensor.tensor as pt

    arguments = pt.dvector()
    logp = pm.logp(make(*(arguments[i + 1] for i in range(n_parameters))), arguments[0])
    compiled = pm.compile([arguments], logp.astype("float64"), mode="NUMBA").vm.jit_fn

    @numba.cfunc("float64(CPointer(float64))")
    def density(pointer: Any) -> float:
        return compiled(numba.carray(pointer, (n_parameters + 1,)))[0].item()

    return density


@intrinsic
def _call(_: Any, address: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        double = ir.DoubleType()
        function = builder.inttoptr(values[0], ir.FunctionType(double, [double.as_pointer()]).as_pointer())
        return builder.call(function, [builder.inttoptr(values[1], double.as_pointer())])

    return numba.float64(address, pointer), generate


@inline
def constrain(link: int, u: float) -> float:
    if link == IDENTITY:
        return u
    return math.exp(u) if link == LOG else 1.0 / (1.0 + math.exp(-u))


@inline
def scalar(priors: Priors, u: np.ndarray, index: int) -> float:
    """One scalar's value, or zero where the model has none."""
    return 0.0 if index == NONE else constrain(priors.link[index], u[index])


@inline
def log_prior(priors: Priors, index: int, u: float) -> float:
    """The prior density of the unconstrained value `u`."""
    link, arguments = priors.link[index], priors.arguments[index]
    value = constrain(link, u)
    arguments[0] = priors.offset[index] + priors.unit[index] * value
    stretch = 1.0 if link == IDENTITY else value if link == LOG else value * (1.0 - value)
    return _call(priors.address[index], arguments.ctypes.data) + math.log(priors.unit[index] * stretch)  # type: ignore[call-arg]


@inline
def block_prior(priors: Priors, bounds: np.ndarray, block: int, u: np.ndarray) -> float:
    """The sum of `log_prior` over one block of scalars."""
    total = 0.0
    for index in range(bounds[block], bounds[block + 1]):
        total += log_prior(priors, index, u[index])
    return total


@kernel
def log_priors(priors: Priors, index: int, points: np.ndarray) -> np.ndarray:
    densities = np.empty(len(points))
    for i in range(len(points)):
        densities[i] = log_prior(priors, index, points[i])
    return densities


def unconstrain(link: int, value: Any) -> Any:
    if link == IDENTITY:
        return value
    return np.log(value) if link == LOG else np.log(value) - np.log1p(-value)


def constrained(link: int, u: np.ndarray) -> np.ndarray:
    """`constrain` for arrays."""
    if link == IDENTITY:
        return u
    return np.exp(u) if link == LOG else 1 / (1 + np.exp(-u))
