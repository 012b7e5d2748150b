"""The processes of continuous evolution, as inputs for each branch of the Gaussian core.

Time is in tree heights. Each process has a scale `sigma` and at most one other parameter, its shape.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from phylocause.graphs.errors import InputError, listing, suggestion
from phylocause.graphs.layout import Branches
from phylocause.inference.gaussian.passes import Traits
from phylocause.inference.jit import as_index, inline, kernel, routine

IID, BROWNIAN, LAMBDA, OU, OU_RANDOM_ROOT, EARLY_BURST = range(6)
TAIL_DEGREES = 4.0


@dataclass(frozen=True)
class Process:
    name: str
    code: int
    title: str
    shape: str | None = None
    has_heavy_tails: bool = False

    def sigma_unit(self, height: float) -> float:
        """Times a sigma for a tree of height 1, this gives sigma in the tree's own time units."""
        return 1.0 if self.code == IID else 1.0 / math.sqrt(height)

    def shape_unit(self, height: float) -> float:
        """The same for the shape."""
        return 1.0 if self.code == LAMBDA else 1.0 / height

    def pick_shape(self, **shapes: Any) -> Any:
        """The value of this process's shape among a caller's keywords, of which the rest must be None."""
        given = [name for name, value in shapes.items() if value is not None]
        if given != ([self.shape] if self.shape else []):
            wanted = f"`{self.shape}` and no other shape" if self.shape else "no shape parameter"
            raise InputError(f"The process '{self.name}' takes {wanted}, but got {listing(given) or 'none'}.")
        return shapes[self.shape] if self.shape else 0.0

    @property
    def has_tip_variance(self) -> bool:
        return self.code in (IID, LAMBDA)


PROCESSES = {
    process.name: process
    for process in (
        Process("iid", IID, "independent residuals"),
        Process("brownian", BROWNIAN, "Brownian motion"),
        Process("lambda", LAMBDA, "Brownian motion with Pagel's lambda", "pagel_lambda"),
        Process("ou", OU, "Ornstein-Uhlenbeck with the root at the optimum", "alpha"),
        Process("ou_random_root", OU_RANDOM_ROOT, "Ornstein-Uhlenbeck with a stationary root", "alpha"),
        Process("early_burst", EARLY_BURST, "an early burst", "decay"),
        Process("heavy_tailed", BROWNIAN, "Student-t changes on each branch", has_heavy_tails=True),
    )
}
_ALIASES = {"ols": "iid", "bm": "brownian", "eb": "early_burst", "ou_fixed_root": "ou", "student": "heavy_tailed"}


def find_process(name: str, *, may_be_heavy: bool = False) -> Process:
    key = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    process = PROCESSES.get(_ALIASES.get(key, key))
    if process is None:
        raise InputError(
            f"There is no process '{name}'.{suggestion(key, PROCESSES)} Choose from {listing(PROCESSES, 9)}."
        )
    if process.has_heavy_tails and not may_be_heavy:
        raise InputError("The process 'heavy_tailed' is not Gaussian, so only pc.Model can fit it. Choose another.")
    return process


@inline
def decayed(rate: float, time: float) -> tuple[float, float]:
    """The integral of exp(-rate s) from 0 to `time`, and its derivative in the rate."""
    x = rate * time
    if abs(x) < 1e-4:
        return time * (1.0 - x / 2.0 + x * x / 6.0), time * time * (-0.5 + x / 3.0 - x * x / 8.0)
    lost = -math.expm1(-x)
    return lost / rate, (time * (1.0 - lost) - lost / rate) / rate


@inline
def branch_step(branches: Branches, node: int, process: int, shape: float) -> tuple[float, float, float, float]:
    """A branch's variance at sigma = 1 and the share of x that it keeps, then the derivative of each in the shape."""
    time, depth, is_tip = branches.length[node], branches.depth[node], 0.0 if branches.second[node] else 1.0
    if process == LAMBDA:
        return shape * time + (1.0 - shape) * depth * is_tip, 1.0, time - depth * is_tip, 0.0
    if process == BROWNIAN:
        return time, 1.0, 0.0, 0.0
    if process == IID:
        return is_tip, 1.0, 0.0, 0.0
    if process == EARLY_BURST:
        (span, d_span), faded = decayed(shape, time), math.exp(-shape * (depth - time))
        return faded * span, 1.0, faded * (d_span - (depth - time) * span), 0.0
    if node == 0 and process == OU_RANDOM_ROOT:
        return 0.5 / shape, 0.0, -0.5 / shape**2, 0.0
    span, d_span = decayed(shape, time)
    keep = max(1.0 - shape * span, 0.0)
    variance, d_variance = 0.5 * span * (1.0 + keep), 0.5 * (d_span * (1.0 + keep) - span * time * keep)
    return (variance, keep, d_variance, -time * keep) if node else (variance, 0.0, d_variance, 0.0)


@routine
def fill_steps(
    branches: Branches, traits: Traits, k: int, process: int, sigma: float, shape: float, jump_ratio: float
) -> None:
    """Make trait k follow a process, jumping at events with variance sigma**2 * jump_ratio."""
    rate, variance, keep = sigma * sigma, traits.variance[k], traits.keep[k]
    traits.paired[k], traits.jump[k] = process == OU or process == OU_RANDOM_ROOT, rate * jump_ratio  # noqa: SIM109
    if process == LAMBDA:  # the default has a loop of its own, which the compiler vectorises
        for node in range(len(variance)):
            variance[node] = rate * branch_step(branches, node, as_index(LAMBDA), shape)[0]
        return
    for node in range(len(variance)):
        unit, keep[node], _, _ = branch_step(branches, node, process, shape)
        variance[node], traits.lasting[k, node] = rate * unit, 0.0


@inline
def add_jumps(traits: Traits, k: int, variance: float, weights: np.ndarray) -> None:
    """After `fill_steps`, give each branch a further jump, of this variance times its weight."""
    total = traits.lasting[k] if traits.paired[k] else traits.variance[k]
    for node in range(len(weights)):
        total[node] += variance * weights[node]


@kernel
def set_jumps(traits: Traits, k: int, variance: float, weights: np.ndarray) -> None:
    add_jumps(traits, k, variance, weights)


@kernel
def set_process(
    branches: Branches, traits: Traits, k: int, process: int, sigma: float, shape: float, jump_ratio: float
) -> None:
    fill_steps(branches, traits, k, process, sigma, shape, jump_ratio)
