"""Running the chains of a compiled sampler: in threads, through warm-up, and until their diagnostics pass."""

import dataclasses
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from phylocause.inference.batch import threads
from phylocause.inference.diagnostics import LEAST_ESS, Diagnostics
from phylocause.inference.samplers import Tuning
from phylocause.inference.settings import Progress, Settings

# Iterations in each stage of warm-up, and the share of them that take slice steps.
WARM_UP = ((16, 1.0), (24, 1.0), (160, 0.15))
# Visits to a node between returns to Python, which show progress and let Ctrl-C through.
_WORK_PER_CALL = 4_000_000
_WARM_UP_COST = 4
_MOST_ROUNDS = 8


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the draws so far and their diagnostics as its arguments."""


class Chains[Draws](ABC):
    """A subclass runs its kernel and makes sense of the output.

    Each chain keeps its unconstrained scalars as `u`, in blocks that start at `bounds`. An output is a named tuple of
    arrays that join along their first axis; it has `u`, and `accepted` proposals by draw and block.
    """

    def __init__(
        self, chains: Sequence[Any], bounds: np.ndarray, rngs: Sequence[np.random.Generator], cores: int, work: int
    ) -> None:
        self.chains, self.bounds, self.rngs, self.cores, self.work = chains, bounds, rngs, cores, work
        sizes = np.diff(bounds)
        self.tuning = Tuning(chains[0].u.copy(), np.tile(np.eye(sizes.max()), (len(sizes), 1, 1)), np.ones(len(sizes)))
        self.advance: Callable[[int], None] = lambda iterations: None

    @abstractmethod
    def _run(self, chain: Any, rng: np.random.Generator, numbers: range, draws: int, thinning: int) -> Any:
        """Make those of a chain's `draws` that have these numbers."""

    @abstractmethod
    def _collect(self, runs: list[Any], thinning: int) -> Draws:
        """Join an output from each chain."""

    @abstractmethod
    def check(self, draws: Draws) -> Diagnostics: ...

    def sample(self, draws: int, thinning: int = 1, *, cost: int = 1) -> Draws:
        """Keep `draws` draws from each chain."""
        stop, per_call = threading.Event(), max(_WORK_PER_CALL // (self.work * thinning * cost), 1)

        self.planned, self._pieces = draws, [list[Any]() for _ in self.chains]

        def run(chain: Any, rng: np.random.Generator, pieces: list[Any]) -> None:
            for start in range(0, draws, per_call):
                if stop.is_set():
                    break
                pieces.append(self._run(chain, rng, range(start, min(start + per_call, draws)), draws, thinning))
                self.advance(len(pieces[-1].u) * thinning)

        with ThreadPoolExecutor(threads(self.cores)) as pool:
            try:
                list(pool.map(run, self.chains, self.rngs, self._pieces))
            finally:
                stop.set()
        return self._join(thinning)

    def _join(self, thinning: int) -> Draws:
        """After Ctrl-C, the chains that got at least half as far as any, cut to one length."""
        kept = [own for own in self._pieces if 2 * len(own) >= max(map(len, self._pieces))]
        shortest = min(map(len, kept))
        runs = [type(own[0])(*map(np.concatenate, zip(*own[:shortest], strict=True))) for own in kept]
        acceptance = np.mean([run.accepted.mean(axis=0) for run in runs], axis=0) / thinning
        self._latest = np.array([run.u for run in runs]), acceptance
        return self._collect(runs, thinning)

    def warm_up(self, stages: tuple[tuple[int, float], ...] = WARM_UP) -> None:
        for iterations, slice_chance in stages:
            self.tuning.slice_chance[:] = slice_chance
            self.sample(iterations, cost=_WARM_UP_COST)
            self.adapt()

    def adapt(self) -> None:
        """Fit the proposals to the latest draws, less their first quarter. Blocks that fit badly rely on slices."""
        u, acceptance = self._latest
        u = u[:, u.shape[1] // 4 :].reshape(-1, u.shape[2])
        self.tuning.centre[:] = u.mean(axis=0)
        for block, (first, stop) in enumerate(zip(self.bounds, self.bounds[1:], strict=False)):
            covariance = np.atleast_2d(np.cov(u[:, first:stop].T))
            covariance += np.diag(np.diag(covariance) * 2 / len(u) + 1e-14)
            self.tuning.factor[block, : stop - first, : stop - first] = np.linalg.cholesky(covariance)
        self.tuning.slice_chance[:] = np.interp(acceptance, [0.1, 0.3, 0.5], [1.0, 0.25, 0.03])

    def converge(
        self, n_tips: int, settings: Settings, progress: Progress, stage: str, small_tree_thinning: int = 4
    ) -> tuple[Draws, Diagnostics]:
        """Each round that fails becomes warm-up for a longer one, which keeps as many draws, further apart."""
        cap = settings.max_thinning or int(np.clip(1_024_000 // n_tips, 8, 256))
        # On a small tree an iteration costs less than checking its draw.
        thinning = min(int(np.clip(375 * small_tree_thinning // n_tips, 1, small_tree_thinning)), cap)
        can_pass = settings.draws * settings.chains > LEAST_ESS
        done, total = 0, settings.chains * sum(iterations for iterations, _ in WARM_UP)

        def advance(iterations: int) -> None:
            nonlocal done
            done += iterations
            progress(stage, done, total)

        self.advance = advance
        for round_ in range(_MOST_ROUNDS):
            total += settings.chains * settings.draws * thinning
            if round_:
                self.adapt()
            else:
                self.warm_up()
            try:
                draws = self.sample(settings.draws, thinning)
            except KeyboardInterrupt:
                if not any(self._pieces):
                    raise
                draws = self._join(thinning)
                raise Interrupted(draws, dataclasses.replace(self.check(draws), interrupted=True)) from None
            diagnostics = self.check(draws)
            if diagnostics.converged or thinning >= cap or not can_pass:
                break
            shortfall = 2.5 * LEAST_ESS / max(np.nan_to_num(diagnostics.least_ess), 1.0)
            thinning = min(math.ceil(thinning * np.clip(shortfall, 2, 6)), cap)
        return draws, diagnostics


def sparse_rows(marks: np.ndarray, first: int) -> np.ndarray:
    """Rows of (draw, node) for a dense array of marks whose first draw has the given number."""
    draw, node = np.divmod(np.flatnonzero(marks.view(bool)), marks.shape[1] or 1)
    return np.column_stack([draw + first, node])


def across_chains(rows: Sequence[np.ndarray], draws: int) -> np.ndarray:
    """Join each chain's sparse rows, counting draws across the chains."""
    return np.concatenate([own + number * draws * (np.arange(own.shape[1]) == 0) for number, own in enumerate(rows)])
