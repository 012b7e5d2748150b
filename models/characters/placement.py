"""The branch of a reference tree to which a taxon attaches.

The rate and gamma shape are drawn by importance sampling. For each draw, every branch is summed over a jittered grid
of positions and stalk lengths, from one upward and one downward pass.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from phylocause.data.characters.matrix import CharacterMatrix
from phylocause.graphs.layout import Layout, lay_out
from phylocause.graphs.tree import Tree
from phylocause.inference.batch import run_all
from phylocause.inference.importance import Bump, log_sum, normalised
from phylocause.inference.settings import Progress, Settings
from phylocause.models.characters.likelihood import MkData, Points, is_variable, log_normal_priors
from phylocause.models.characters.pipeline import PLACING
from phylocause.models.characters.reference import Reference, branch_shares, is_branch, log_posterior

PARAMETERS = ("changes", "rate_shape", "stalk", "position")
_ROUND, _MOST_ROUNDS, _GRID, _KEPT = 64, 16, 10, 200
_WANTED_ERROR, _WANTED_ESS = 0.007, 50
# A branch this far below the best in log probability, on the first grid, is given none.
_HOPELESS = 30.0


@dataclass(frozen=True, eq=False)
class Spec:
    matrix: CharacterMatrix
    taxon: str
    tree: Tree  # the reference, with lengths
    basis: str
    groups: dict[str, list[str]]
    notes: tuple[str, ...]

    @cached_property
    def layout(self) -> Layout:
        return lay_out(self.tree)

    @cached_property
    def _cells(self) -> np.ndarray:
        return self.matrix.cells[self.matrix.find_taxa([*self.layout.tips, self.taxon])]

    @cached_property
    def columns(self) -> np.ndarray:
        return np.flatnonzero(is_variable(self._cells))

    @cached_property
    def data(self) -> MkData:
        return MkData.of(self.layout, self._cells[:, self.columns])

    @cached_property
    def shares(self) -> np.ndarray:
        return branch_shares(self.layout)

    @cached_property
    def nodes(self) -> np.ndarray:
        return np.flatnonzero(is_branch(self.layout))

    @cached_property
    def prior(self) -> np.ndarray:
        """By node. Branches are equally likely, and the two at the root count as one."""
        row = self.layout.row
        weights = np.zeros(len(row))
        weights[self.nodes] = self.shares[self.nodes] / np.bincount(row, self.shares)[row[self.nodes]]
        return weights / weights.sum()

    @property
    def priors(self) -> dict[str, tuple[float, float]]:
        return log_normal_priors(len(self.layout.tips))

    def log_joint(self, changes: float, shape: float, points: Points) -> np.ndarray:
        """The likelihood times the branch's prior, [branch, position, stalk], for stalks in mean branch lengths."""
        found = self.data.evaluate(changes * self.shares, shape, points=self.in_changes(points, changes))
        return found.value + found.logs + np.log(self.prior[points.nodes, None, None])

    def in_changes(self, points: Points, changes: float) -> Points:
        return points._replace(stalks=points.stalks * changes / len(self.nodes))

    def log_prior(self, name: str, logs: np.ndarray) -> np.ndarray:
        mean, sd = self.priors[name]
        return -(((logs - mean) / sd) ** 2) / 2


@dataclass(frozen=True, eq=False)
class Placed:
    spec: Spec
    settings: Settings
    weights: np.ndarray  # of each draw of the rate and shape
    given: np.ndarray  # [that draw, node]: each branch's probability
    draws: np.ndarray  # [chain, draw, (*PARAMETERS, node)], resampled by weight
    first_grid: np.ndarray  # each of the spec's nodes' log probability, at the best rate and shape
    without: np.ndarray  # [character, the same]: how that changes when the character is left out

    @property
    def ess(self) -> float:
        return float(1 / (self.weights @ self.weights))

    def estimate(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probability of each set of nodes, [set, node], and its Monte Carlo error."""
        return _mean_and_error(self.weights, self.given @ members.T)

    @property
    def problems(self) -> list[str]:
        error = _mean_and_error(self.weights, self.given)[1].max()
        problems = [f"a branch's probability has a Monte Carlo error of {error:.3f}"] * bool(error > 3 * _WANTED_ERROR)
        return problems + [f"the rates have {self.ess:.0f} effective draws"] * (self.ess < _WANTED_ESS / 2)

    def evidence(self, members: np.ndarray) -> np.ndarray:
        """For each character, how far the log odds of a set of nodes fall when it is left out."""
        inside = members[self.spec.nodes]

        def log_odds(logs: np.ndarray) -> np.ndarray:
            return log_sum(logs[..., inside], axis=-1) - log_sum(logs[..., ~inside], axis=-1)

        return log_odds(self.first_grid) - log_odds(self.first_grid + self.without)


def _mean_and_error(weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = weights @ values
    return np.minimum(mean, 1.0), np.sqrt(weights**2 @ (values - mean) ** 2)


def _positions(uniform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Closer towards a branch's ends, where the likelihood is often steep; with the log of their spacing."""
    return np.sin(np.pi * uniform / 2) ** 2, np.log(np.sin(np.pi * uniform))[:, None]


class _Proposal(NamedTuple):
    rates: Bump  # of the log changes and log shape
    nodes: np.ndarray
    edges: np.ndarray  # of bins of the log stalk
    shares: np.ndarray  # of those bins


def _around_peak(reference: Reference) -> Bump:
    """Laplace's approximation from the reference taxa alone, widened."""
    peak, shares = np.log([reference.lengths.sum(), reference.shape]), reference.lengths / reference.lengths.sum()

    def gradient(point: np.ndarray) -> np.ndarray:
        _, by_length, by_shape = log_posterior(reference.data, lengths := np.exp(point[0]) * shares, point[1])
        return np.array([by_length @ lengths, by_shape])

    hessian = np.array([gradient(peak + step) - gradient(peak - step) for step in 0.01 * np.eye(2)]) / 0.02
    return Bump.at_peak(peak, hessian / 1.2, widest=1.5)


def _survey(spec: Spec, rates: Bump) -> tuple[_Proposal, np.ndarray, np.ndarray]:
    """Try every branch at the best rate and shape."""
    (changes, shape), edges = np.exp(rates.centre), np.linspace(-7.5, 7.5, 41)
    (positions, spacing), middles = _positions((np.arange(_GRID) + 0.5) / _GRID), (edges[1:] + edges[:-1]) / 2
    points = Points(spec.nodes, positions, np.exp(middles))
    logs = spec.log_joint(changes, shape, points) + spacing + spec.log_prior("stalk", middles)
    by_branch = log_sum(logs.reshape(len(logs), -1), axis=1)
    within = np.exp(logs - by_branch[:, None, None])
    found = spec.data.evaluate(changes * spec.shares, shape, points=spec.in_changes(points, changes), weights=within)
    without = np.log(np.where(spec.data.further[:, None] > 0, found.without, 1.0))
    shares = np.convolve(normalised(by_branch) @ within.sum(axis=1), [0.2, 0.6, 0.2], "same") + 1e-4
    nodes = spec.nodes[by_branch > by_branch.max() - _HOPELESS]
    return _Proposal(rates, nodes, edges, shares / shares.sum()), by_branch - log_sum(by_branch), without


def _draw(spec: Spec, proposal: _Proposal, rng: np.random.Generator) -> tuple[float, np.ndarray, np.ndarray]:
    """A log weight, each node's probability, and draws of everything given this rate and shape."""
    point = proposal.rates.draw(1, rng)[0]
    along, up = (np.arange(_GRID) + rng.random((2, 1))) / _GRID
    (positions, spacing), bounds = _positions(along), np.append(0, proposal.shares.cumsum())
    stalks = np.interp(up, bounds, proposal.edges)
    density = proposal.shares[np.searchsorted(bounds[1:-1], up)]
    changes, shape = np.exp(np.clip(point, (-8, -4), (12, 8)))
    logs = spec.log_joint(changes, shape, Points(proposal.nodes, positions, np.exp(stalks)))
    logs += spacing + spec.log_prior("stalk", stalks) - np.log(density)
    prior = spec.log_prior("changes", point[0]) + spec.log_prior("rate_shape", point[1])
    chances, given = normalised(logs), np.zeros(spec.layout.n_nodes)
    given[proposal.nodes] = chances.sum(axis=(1, 2))
    branch, position, stalk = np.unravel_index(rng.choice(logs.size, _KEPT, p=chances.ravel()), logs.shape)
    columns = np.broadcast_arrays(changes, shape, np.exp(stalks)[stalk], positions[position], proposal.nodes[branch])
    return float(log_sum(logs) + prior - proposal.rates.log_density(point)), given, np.column_stack(columns)


def place(spec: Spec, reference: Reference, settings: Settings, cores: int | None, progress: Progress) -> Placed:
    proposal, first_grid, without = _survey(spec, _around_peak(reference))
    chooser, *streams = settings.generators(PLACING, 1 + _MOST_ROUNDS)
    found = []
    for number, stream in enumerate(streams):
        work, stage = partial(_draw, spec, proposal), f"Placing, round {number + 1}"
        found += run_all(work, stream.spawn(_ROUND), cores=cores, in_threads=True, progress=progress, stage=stage)
        logs, given, kept = map(np.array, zip(*found, strict=True))
        weights = normalised(logs)
        if _mean_and_error(weights, given)[1].max() <= _WANTED_ERROR and weights @ weights <= 1 / _WANTED_ESS:
            break
        # The taxon's own cells can move the rates away from where the reference taxa put them.
        proposal = proposal._replace(rates=proposal.rates.refitted(np.log(kept[:, 0, :2]), logs))
    size = settings.chains, settings.draws
    draws = kept[chooser.choice(len(weights), size, p=weights), chooser.integers(_KEPT, size=size)]
    return Placed(spec, settings, weights, given, draws, first_grid, without.astype(np.float32))


def group_branches(spec: Spec) -> tuple[np.ndarray, np.ndarray]:
    """[group, node]: the branches that lead only to a group's taxa, and among them the one that leads to them all.

    In an unrooted tree a branch leads both ways, and one with a group on each side belongs to neither.
    """
    layout, first = spec.layout, spec.layout.branches.tip
    members = np.array([np.isin(layout.tips, taxa) for taxa in spec.groups.values()]).reshape(-1, len(layout.tips))
    running, total = np.pad(members.cumsum(axis=1), ((0, 0), (1, 0))), members.sum(axis=1, keepdims=True)
    count = running[:, first + layout.size] - running[:, first]
    below = (count == layout.size) & is_branch(layout)
    above = (total - count == len(layout.tips) - layout.size) & is_branch(layout) & (not spec.tree.rooted)
    below, above = below & ~above.any(axis=0), above & ~below.any(axis=0)
    return below | above, (below & (count == total)) | (above & (count == 0))
