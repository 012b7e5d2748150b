"""The draws of a regime model, standardised as the sampler leaves them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phylocause.inference.densities import constrained
from phylocause.models.regimes.sampler.kernel import load_draw, with_routines
from phylocause.models.regimes.sampler.state import Chain, new_chain, new_problem, repaint, scalar_blocks
from phylocause.models.regimes.spec import RegimeSpec


@dataclass(frozen=True, eq=False)
class RegimeDraws:
    spec: RegimeSpec
    u: np.ndarray  # [chain, draw, scalar]
    coefficients: np.ndarray  # [chain, draw, column]
    shifts: np.ndarray  # rows of (draw counted across chains, node), sorted
    places: np.ndarray  # for each of those: its position, and its optimum where optima are drawn
    probability: np.ndarray  # by node: the mean of each iteration's conditional probability of a shift
    log_likelihood: np.ndarray  # [chain, draw]
    histories: np.ndarray  # for a few hundred draws, the rows of `painted_rows`, each after its draw
    thinning: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.u.shape[0], self.u.shape[1]

    @property
    def diverging(self) -> np.ndarray:
        return ~np.isfinite(self.log_likelihood + self.u.sum(axis=2))

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """Standardised, by key. A weight here is a share of what earlier components left."""
        scalars = enumerate(parameter for block in scalar_blocks(self.spec) for parameter in block)
        values = {parameter.key: constrained(parameter.link, self.u[..., index]) for index, parameter in scalars}
        return values | {parameter.key: self.coefficients[..., j] for j, parameter in enumerate(self.spec.coefficients)}

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        weights, left = {}, np.ones(self.shape)
        for stick in self.spec.sticks:
            weights[str(stick.element)], left = left * self.values[stick.key], left * (1 - self.values[stick.key])
        weights[self.spec.components[-1]] = left
        return {name: weights[name] for name in self.spec.shown_components}

    @cached_property
    def in_units(self) -> dict[str, np.ndarray]:
        """Every parameter that varies, in the user's units."""
        spec = self.spec
        values = {f"weight[{name}]": weight for name, weight in self.weights.items() if spec.sticks}
        values |= {p.key: p.offset + p.unit * self.values[p.key] for p in spec.parameters if p.key in self.values}
        counts = np.bincount(self.shifts[:, 0], minlength=self.log_likelihood.size).reshape(self.shape)
        return values | ({"n_events": counts} if spec.has_events else {})

    @cached_property
    def derived(self) -> dict[str, np.ndarray]:
        """`in_units`, with every weight and the stationary variances."""
        values = {f"weight[{name}]": weight for name, weight in self.weights.items()} | self.in_units
        for rate in self.spec.named("sigma2") if "alpha" in values else ():
            values[rate.key.replace("sigma2", "stationary_variance", 1)] = values[rate.key] / (2 * values["alpha"])
        return values

    def origins(self, which: int) -> np.ndarray:
        """For a sampled hypothesis, the mean number of times that each regime arose, counting the root."""
        rows = self.histories[self.histories[:, 1] == which]
        return np.bincount(rows[:, 4].astype(int), minlength=len(self.spec.hypotheses[which].regimes)) / len(
            np.unique(rows[:, 0])
        )

    def states(self, most: int) -> Iterator[Chain]:
        """One chain, set in turn to evenly spaced draws, with the core holding that draw's residuals."""
        rng, total = np.random.default_rng(0), self.log_likelihood.size
        problem, chain, draw_of = new_problem(self.spec), new_chain(self.spec, rng), self.shifts[:, 0].copy()
        with_routines(problem, chain)
        numbers = np.unique(self.histories[:, 0]).astype(int) if len(self.histories) else np.arange(total)
        for number in numbers[np.linspace(0, len(numbers) - 1, min(most, len(numbers))).astype(int)]:
            repaint(chain, self.histories[self.histories[:, 0] == number, 1:])
            own, place = slice(*np.searchsorted(draw_of, [number, number + 1])), divmod(number, self.shape[1])
            nodes = self.shifts[own, 1]
            chain.u[:], chain.coefficients[2], chain.traits.events[:] = self.u[place], self.coefficients[place], 0
            chain.traits.events[nodes] = 1
            chain.shifts.position[nodes], chain.shifts.optimum[nodes] = self.places[own].T
            load_draw(problem, chain, (False, False), rng)
            yield chain
