"""From a specification to the kernel's arrays, and from its output to draws."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from phylocause.inference.chains import Chains, across_chains, sparse_rows
from phylocause.inference.densities import NONE, constrained
from phylocause.inference.diagnostics import Diagnostics, diagnose_draws
from phylocause.inference.gaussian.vectors import at_nodes
from phylocause.models.priors import prior_table, starting_point
from phylocause.models.shapes.causal.kernel import SIZE, Chain, Output, Problem, run_shape_chain
from phylocause.models.shapes.causal.spec import Node, ShapeSpec


@dataclass(frozen=True, eq=False)
class Draws:
    spec: ShapeSpec
    values: dict[str, np.ndarray]  # standardised, as [chain, draw]
    effects: np.ndarray  # [chain, draw, arrow, what the kernel records]
    events: np.ndarray  # rows of (draw, node)
    log_likelihood: np.ndarray
    thinning: int

    def in_units(self) -> dict[str, np.ndarray]:
        values = {
            f"effect[{name}]": self.effects[..., place, SIZE] * node.response.scale / node.predictors[j].scale
            for place, (name, (node, j)) in enumerate(self.spec.arrows.items())
        }
        values |= {parameter.key: parameter.unit * self.values[parameter.key] for parameter in self.spec.parameters}
        counts = np.bincount(self.events[:, 0], minlength=self.log_likelihood.size).reshape(self.log_likelihood.shape)
        return values | ({"n_events": counts} if self.spec.shared else {})


def new_problem(spec: ShapeSpec) -> Problem:
    place = {parameter.key: index for index, parameter in enumerate(spec.parameters)}
    widths = [node.columns.shape[1] for node in spec.nodes]

    def row(node: Node, first: int, width: int) -> list[int]:
        names = ("sigma", "shrinkage", "pagel_lambda", "within_ratio")
        scalars = [place[node.scalars[name].key] if name in node.scalars else NONE for name in names]
        scales = place[node.scales[0].key] if node.scales else NONE
        return [first, len(node.predictors), width, node.response.dimension, node.jumps, *scalars, scales]

    steps = np.array([[node.steps(spec.layout, *at) for at in ((0, 0), (1, 0), (0, 1))] for node in spec.nodes])
    steps[:, 1:] -= steps[:, :1]
    return Problem(
        spec.layout.branches,
        prior_table(spec.parameters),
        np.cumsum([0, *(len(node.parameters) for node in spec.nodes), *[1] * len(spec.shared)]),
        np.array(list(map(row, spec.nodes, np.cumsum([0, *widths]).tolist(), widths))),
        steps,
        np.concatenate([np.pad(node.prior_sds, (0, node.response.scores.shape[1])) for node in spec.nodes]),
    )


def new_chain(spec: ShapeSpec, rng: np.random.Generator) -> Chain:
    count, n_nodes, widths = len(spec.nodes), spec.layout.n_nodes, [node.columns.shape[1] for node in spec.nodes]
    means = np.concatenate([at_nodes(spec.layout.branches, node.columns).ravel() for node in spec.nodes])
    return Chain(
        np.array([starting_point(parameter, rng) for parameter in spec.parameters]),
        np.zeros(n_nodes, np.uint8),
        means,
        np.zeros_like(means),
        np.zeros((sum(widths), max(widths))),
        np.zeros((count, n_nodes)),
        np.zeros((count, 2, n_nodes)),
        np.zeros(sum(widths)),
        np.zeros((2, count)),
        np.zeros(len(spec.layout.tips) * max(widths)),
    )


class ShapeChains(Chains[Draws]):
    def __init__(self, spec: ShapeSpec, rngs: list[np.random.Generator], cores: int) -> None:
        self.spec, self.problem = spec, new_problem(spec)
        work = spec.layout.n_nodes * sum(1 + node.columns.shape[1] ** 2 // 100 for node in spec.nodes)
        super().__init__([new_chain(spec, rng) for rng in rngs], self.problem.blocks, rngs, cores, work)

    def _run(self, chain: Chain, rng: np.random.Generator, numbers: range, draws: int, thinning: int) -> Output:
        count = len(numbers)
        out = Output(
            np.zeros((count, len(chain.u))),
            np.zeros((count, len(self.spec.arrows), 4)),
            np.zeros((count, len(chain.events)), np.uint8),
            np.zeros(count),
            np.zeros((count, len(self.bounds) - 1)),
        )
        run_shape_chain(
            self.problem._replace(priors=self.problem.priors.for_thread()), chain, self.tuning, thinning, out, rng
        )
        return out._replace(events=sparse_rows(out.events, numbers.start))

    def _collect(self, runs: list[Any], thinning: int) -> Draws:
        u = np.array([run.u for run in runs])
        return Draws(
            self.spec,
            {p.key: constrained(p.link, u[..., place]) for place, p in enumerate(self.spec.parameters)},
            np.array([run.effects for run in runs]),
            across_chains([run.events for run in runs], u.shape[1]),
            np.array([run.log_likelihood for run in runs]),
            thinning,
        )

    def check(self, draws: Draws) -> Diagnostics:
        return diagnose_draws(draws.in_units())
