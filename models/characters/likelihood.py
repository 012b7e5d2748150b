"""Lewis's Mk with gamma-distributed rates, for a whole matrix on one tree. Lengths are changes for each character."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammainc, gammaincinv

from phylocause.graphs.layout import Layout
from phylocause.inference.markov.mk import Graft, Sweep, lone_states, redraw, sweep
from phylocause.inference.markov.passes import Characters, new_characters

N_CLASSES = 4
# Even the slowest class can change, so that no character is impossible.
_LEAST_RATE = 1e-6


def class_rates(shape: float) -> np.ndarray:
    """The mean rate in each quarter of a gamma distribution of mean 1 (Yang 1994)."""
    edges = gammaincinv(shape, np.linspace(0, 1, N_CLASSES + 1))
    return np.maximum(np.diff(gammainc(shape + 1, edges)) * N_CLASSES, _LEAST_RATE)


def is_variable(cells: np.ndarray) -> np.ndarray:
    """Marks the characters in which no one state fits every taxon."""
    return np.bitwise_and.reduce(np.where(cells > 0, cells, ~np.uint32(0)), axis=0) == 0


def renumbered(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cells whose states are numbered without gaps, and each character's number of states."""
    present, packed = np.bitwise_or.reduce(cells, axis=0), np.zeros_like(cells)
    for state in range(int(present.max(initial=0)).bit_length()):
        packed |= (cells >> state & 1) << np.bitwise_count(present & np.uint32((1 << state) - 1))
    return packed, np.bitwise_count(present).astype(np.int64)


class Points(NamedTuple):
    """Where a further taxon is tried."""

    nodes: np.ndarray
    positions: np.ndarray  # shares of a branch, from its start
    stalks: np.ndarray  # lengths


_NOWHERE = Points(np.empty(0, np.int64), np.empty(0), np.empty(0))


class Evaluation(NamedTuple):
    value: float
    slopes: np.ndarray  # [class, node]: the derivative in rate times length
    classes: np.ndarray  # [character, class]
    logs: np.ndarray  # [branch, position, stalk]: with `value`, the log likelihood of the further taxon there
    without: np.ndarray  # as in `Graft`


@dataclass(frozen=True, eq=False)
class MkData:
    layout: Layout
    cells: np.ndarray  # [character, tip], all variable once any further taxon is counted
    further: np.ndarray  # that taxon's cells, or zeros
    n_states: np.ndarray

    @classmethod
    def of(cls, layout: Layout, cells: np.ndarray) -> "MkData":
        """From [tip, character], with a last row more if a taxon is to be placed."""
        (packed, n_states), n = renumbered(cells), len(layout.tips)
        further = packed[n] if len(packed) > n else np.zeros(len(n_states), np.uint32)
        return cls(layout, np.ascontiguousarray(packed[:n].T), further, n_states)

    @cached_property
    def _groups(self) -> list[tuple[int, np.ndarray]]:
        """Characters by their number of states. Those with the same gaps are together, and share a correction."""
        gaps = np.packbits(np.column_stack([self.cells == 0, self.further == 0]), axis=1)
        order = np.lexsort(gaps.T)
        return [(k, order[self.n_states[order] == k]) for k in np.unique(self.n_states).tolist()]

    def _characters(self, k: int, changed: np.ndarray) -> Characters:
        characters = new_characters(np.zeros(self.layout.n_nodes, np.uint8), 2 * N_CLASSES, k)
        twice = np.tile(changed, (2, 1))[:, None]
        characters.chance[:, :, : twice.shape[2]] = twice / k + (1 - twice) * np.eye(k).reshape(-1, 1)
        return characters

    def evaluate(
        self,
        lengths: np.ndarray,
        shape: float,
        *,
        with_slopes: bool = False,
        points: Points = _NOWHERE,
        weights: np.ndarray | None = None,
    ) -> Evaluation:
        rates, m, value = class_rates(shape), len(self.cells), 0.0
        slopes, classes = np.zeros((N_CLASSES * with_slopes, len(lengths))), np.empty((m, N_CLASSES))
        logs, without = np.zeros(tuple(map(len, points))), np.zeros((m, 0 if weights is None else len(points.nodes)))
        weights = np.empty((0, 0, 0)) if weights is None else weights
        for k, rows in self._groups:
            paces = rates * k / (k - 1)
            changed, along = -np.expm1(-np.outer(paces, lengths)), lengths[points.nodes, None, None] * paces
            job = Sweep(self.cells[rows], classes[rows], np.zeros_like(slopes))
            stays = [np.exp(-along * share[:, None]) for share in (points.positions, 1 - points.positions)]
            stalk = np.exp(-np.outer(paces, points.stalks))
            graft = Graft(self.further[rows], points.nodes, stays[0], stays[1], stalk, logs, weights, without[rows])
            value += sweep(self.layout.branches, self._characters(k, changed), job, graft)
            classes[rows], without[rows] = job.classes, graft.without
            slopes -= job.slopes * (1 - changed[: len(slopes)]) * k / (k - 1)
        return Evaluation(value, slopes, classes, logs, without)

    def informative(self) -> "MkData":
        """The characters in which two states each occur twice, with polymorphic cells hidden."""
        single = np.where(np.bitwise_count(self.cells) == 1, self.cells, 0)
        kept = np.sum([(single == 1 << state).sum(axis=1) > 1 for state in range(self.n_states.max())], axis=0) > 1
        return replace(self, cells=single[kept], further=self.further[kept], n_states=self.n_states[kept])

    def informative_chances(self, lengths: np.ndarray, shape: float) -> np.ndarray:
        """For each character's scored tips, the chance of being informative, given that it varies."""
        chances = np.empty(len(self.cells))
        for k, rows in self._groups:
            is_scored, stay = self.cells[rows] > 0, np.exp(-np.outer(class_rates(shape) * k / (k - 1), lengths))
            by_count = k * lone_states(self.layout.branches, is_scored, stay, k).mean(axis=1)
            n, j = is_scored.sum(axis=1, keepdims=True), np.arange(k)
            # Where all tips differ, each of their states has been counted as the common one.
            uninformative = (by_count * np.where(j < n - 1, 1, (j == n - 1) / n)).sum(axis=1)
            chances[rows] = np.maximum(1 - uninformative, 1e-14) / np.maximum(1 - by_count[:, 0], 1e-14)
        return chances

    def simulate(self, lengths: np.ndarray, rates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Characters like these, [character, tip], each at its own rate."""
        first = self.layout.branches.tip.astype(np.int64)
        spans, paces = np.column_stack([first, first + self.layout.size]), rates * self.n_states / (self.n_states - 1)
        return redraw(np.cumsum(lengths), spans, self.cells, self.n_states, paces, rng)


def log_normal_priors(n_tips: int) -> dict[str, tuple[float, float]]:
    """The mean and SD of each parameter's log.

    `changes` is a character's expected number over the whole tree, and `stalk` is in mean branch lengths.
    """
    return {"changes": (math.log(n_tips) / 2, 1.5), "rate_shape": (0.0, 1.0), "stalk": (0.0, 1.5)}
