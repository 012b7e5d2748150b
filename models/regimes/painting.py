"""Regime maps on a study's layout, and the branch inputs and regression columns that they give."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Branches, Layout, lay_out
from phylocause.graphs.regimes import RegimeMap, paint_layout
from phylocause.graphs.tree import plain_name
from phylocause.inference.gaussian.passes import Traits
from phylocause.inference.jit import kernel, routine
from phylocause.inference.parsimony import parsimony
from phylocause.models.markov.causes import Character
from phylocause.models.processes import decayed
from phylocause.models.variables import read_character, study_layout

type ByRegime = float | Mapping[str, float]

# Of the tree's height. SIMMAP files round each segment.
_LENGTH_TOLERANCE = 1e-4


class Segments(NamedTuple):
    """Several paintings end to end, with regimes numbered across them. Each branch runs from its root end."""

    first: np.ndarray  # [painting, node], with one more column to close the last node's room
    stop: np.ndarray  # [painting, node]; a sampled painting leaves some of its room unused
    regime: np.ndarray
    length: np.ndarray
    first_regime: np.ndarray  # by painting, and one more
    root: np.ndarray  # by painting: the root's regime


@dataclass(frozen=True, eq=False)
class Hypothesis:
    name: str
    map: RegimeMap  # on the study's tips
    by_node: Sequence[Sequence[tuple[int, float]]]  # each branch of the layout, as (regime, length)
    notes: tuple[str, ...] = ()
    # Where the history is sampled. The map is then one most parsimonious history, to start from and to show.
    character: Character | None = None

    @property
    def regimes(self) -> list[str]:
        return self.map.regimes

    @property
    def at_nodes(self) -> np.ndarray:
        """The regime at the end of each branch."""
        return np.array([painting[-1][0] for painting in self.by_node])


def paint_column(study: Study, column: str) -> RegimeMap:
    """Paint a tree from a discrete column, by one most parsimonious history, with each change halfway along its branch.

    Of equally short histories it takes the one that delays changes, and at the root the first level.
    """
    layout = study_layout(study)
    factor = read_character(study, layout, column)
    states = parsimony(layout.branches, factor.allowed)[1]
    if unused := [level for index, level in enumerate(factor.levels) if index not in states]:
        raise InputError(f"No tip or branch has the regime {listing(unused)} of '{column}' for certain. Remove it.")
    changed = np.flatnonzero(states != states[layout.branches.parent]).tolist()
    return paint_layout(
        layout, factor.levels[states[0]], [(node, 0.5, factor.levels[states[node]]) for node in changed]
    )


def align(name: str, regimes: RegimeMap, study: Study, layout: Layout, notes: Sequence[str] = ()) -> Hypothesis:
    """Check that a map is of the study's tree, and lay its segments along the layout's branches."""
    regimes = _on_tips(name, regimes, study, layout)
    own, branches = lay_out(regimes.tree), layout.branches
    if not np.array_equal(own.branches.parent, branches.parent) or own.tips != layout.tips:
        theirs = {frozenset(own.clade(node)) for node in own.branches.splits} if len(own.tips) < 2000 else set()
        odd = next((c for c in map(layout.clade, branches.splits) if frozenset(c) not in theirs), layout.clade(0))
        raise InputError(
            f"The map '{name}' branches otherwise than the tree, near {odd.name}. Paint the study's own tree."
        )
    lengths = own.branches.length * own.height, branches.length * layout.height
    if (gaps := np.abs(lengths[0] - lengths[1])).max() > _LENGTH_TOLERANCE * layout.height:
        node = int(gaps.argmax())
        raise InputError(
            f"The branch lengths of the map '{name}' disagree with the tree's: the branch to {layout.clade(node).name} "
            f"is {lengths[0][node]:.6g} long in the map and {lengths[1][node]:.6g} in the tree. Repaint the tree."
        )
    at_tips = set(regimes.tip_regimes.values())
    if empty := [
        regime for regime, time in list(regimes.time_in_regime.items())[1:] if not time and regime not in at_tips
    ]:
        raise InputError(f"No tip or branch of the map '{name}' has the regime {listing(empty)}. Remove it.")
    if len(regimes.regimes) < 2:
        raise InputError(f"The map '{name}' has only the regime '{regimes.root_regime}'. Paint at least two.")

    number = {regime: index for index, regime in enumerate(regimes.regimes)}
    parent, place, source = regimes.tree.parent.tolist(), own.place.tolist(), own.source.tolist()
    by_node: list[list[tuple[int, float]]] = []
    for node, (length, above) in enumerate(zip(branches.length.tolist(), branches.parent.tolist(), strict=True)):
        painting: list[tuple[str, float]] = []
        original = source[node]
        while original > 0 and (not painting or place[original] < 0):  # up through one-child nodes
            painting[:0], original = regimes.segments[original], parent[original]
        scale = length / (sum(span for _, span in painting) or 1.0)
        inherited = by_node[above][-1][0] if node else 0
        by_node.append([(number[regime], span * scale) for regime, span in painting] or [(inherited, 0.0)])
    return Hypothesis(name, regimes, by_node, tuple(notes))


def unpainted(layout: Layout) -> Hypothesis:
    """One regime throughout."""
    by_node = [[(0, length)] for length in layout.branches.length.tolist()]
    return Hypothesis("tree", RegimeMap.from_changes(layout.tree, "all", {}), by_node)


def _on_tips(name: str, regimes: RegimeMap, study: Study, layout: Layout) -> RegimeMap:
    """The map under the study's spelling of each tip, less the tips that the study pruned for having no row."""
    ours = {plain_name(tip): tip for tip in (*study.dropped_tips, *layout.tips)}
    theirs = {plain_name(tip): tip for tip in regimes.tree.tips}
    absent = [tip for tip in layout.tips if plain_name(tip) not in theirs]
    extra = [tip for key, tip in theirs.items() if key not in ours]
    if absent or extra:
        problems = [f"it lacks {listing(absent)}"] * bool(absent) + [f"the study lacks {listing(extra)}"] * bool(extra)
        raise InputError(
            f"The tips of the map '{name}' disagree with the tree's: {', and '.join(problems)}. Paint the study's own "
            "tree, or cut a larger map with map.prune(study.species)."
        )
    if renamed := {tip: ours[key] for key, tip in theirs.items() if ours[key] != tip}:
        regimes = RegimeMap(regimes.tree.rename(renamed), regimes.root_regime)
    return regimes if len(theirs) == len(layout.tips) else regimes.prune(layout.tips)


def by_regime(painted: RegimeMap, name: str, given: ByRegime) -> np.ndarray:
    if isinstance(given, Real):
        return np.full(len(painted.regimes), float(given))
    if not isinstance(given, Mapping | pd.Series):
        raise InputError(f"`{name}` must be one number, or a mapping with one for each of {listing(painted.regimes)}.")
    values = {painted.find(regime): value for regime, value in given.items()}
    if absent := [regime for number, regime in enumerate(painted.regimes) if number not in values]:
        raise InputError(f"`{name}` has no value for {listing(absent)}. Give one for each regime.")
    return np.array([values[number] for number in range(len(values))], dtype=float)


def regime_rates(painted: RegimeMap, alpha: ByRegime, sigma2: ByRegime) -> np.ndarray:
    rates = np.array([by_regime(painted, "alpha", alpha), by_regime(painted, "sigma2", sigma2)])
    if not (rates[1] > 0).all() or not ((rates[0] > 0).all() or not rates[0].any()):
        raise InputError(
            "`sigma2` must be above zero, and `alpha` above zero in all regimes or zero in all. Correct them."
        )
    return rates


def new_segments(layout: Layout, hypotheses: Sequence[Hypothesis]) -> Segments:
    first_regime = np.cumsum([0, *(len(hypothesis.regimes) for hypothesis in hypotheses)])
    paintings = [(offset, own) for offset, h in zip(first_regime, hypotheses, strict=False) for own in h.by_node]
    counts = np.array([len(painting) for _, painting in paintings], np.int64).reshape(-1, layout.n_nodes)
    spare = [h.character.room if h.character else np.zeros(layout.n_nodes, np.int64) for h in hypotheses]
    ends = np.append(0, np.cumsum(counts + np.reshape(spare, counts.shape).astype(np.int64)))
    first = ends[layout.n_nodes * np.arange(len(hypotheses))[:, None] + np.arange(layout.n_nodes + 1)]
    used = np.repeat(ends[:-1] - (np.cumsum(counts) - counts.ravel()), counts.ravel()) + np.arange(counts.sum())
    regime, length = np.zeros(ends[-1], np.int64), np.zeros(ends[-1])
    regime[used] = [offset + number for offset, painting in paintings for number, _ in painting]
    length[used] = [span for _, painting in paintings for _, span in painting]
    return Segments(first, first[:, :-1] + counts, regime, length, first_regime, first_regime[:-1].copy())


@routine
def fill_painted(
    branches: Branches, traits: Traits, segments: Segments, alpha: np.ndarray, sigma2: np.ndarray, is_stationary: bool
) -> None:
    """Give trait 0 an alpha and a diffusion rate for each regime of the first painting. Alphas of zero are Brownian."""
    traits.paired[0] = alpha[0] > 0.0
    for node in range(len(branches.parent)):
        variance, keep = 0.0, 1.0
        for index in range(segments.first[0, node], segments.stop[0, node]):
            regime = segments.regime[index]
            span = decayed(alpha[regime], segments.length[index])[0]
            kept = max(1.0 - alpha[regime] * span, 0.0)
            variance, keep = variance * kept * kept + sigma2[regime] * 0.5 * span * (1.0 + kept), keep * kept
        traits.variance[0, node], traits.keep[0, node] = variance, keep
    if is_stationary:
        traits.variance[0, 0] += traits.keep[0, 0] ** 2 * 0.5 * sigma2[0] / alpha[0]
    traits.keep[0, 0] = 0.0


@routine
def fill_histories(
    branches: Branches,
    segments: Segments,
    which: int,
    alpha: np.ndarray,
    keep: np.ndarray,
    weight: float,
    columns: np.ndarray,
    root: int,
) -> None:
    """Hansen's weights at each node, times `weight`: how much of its history lay in each regime of one painting.

    They go in the columns of those regimes, and the root's part in column `root`, which may be its regime's or lie
    after theirs. `keep` is what each whole branch keeps.
    """
    low, high = segments.first_regime[which], segments.first_regime[which + 1]
    for node in range(len(branches.parent)):
        above, first, stop = branches.parent[node], segments.first[which, node], segments.stop[which, node]
        for column in range(low, max(high, root + 1)):
            columns[column, node] = columns[column, above] if node else weight * (column == root)
        for index in range(first, stop):
            regime = segments.regime[index]
            kept = keep[node] if node and stop == first + 1 else math.exp(-alpha[regime] * segments.length[index])
            for column in range(low, max(high, root + 1)):
                columns[column, node] *= kept
            columns[regime, node] += weight * (1.0 - kept)


@kernel
def set_painted(
    branches: Branches,
    traits: Traits,
    segments: Segments,
    rates: np.ndarray,
    is_stationary: bool,
    columns: np.ndarray,
    root: int,
) -> None:
    """Both of the above for one painting. `rates` is alpha and sigma2 by regime; a negative `root` skips columns."""
    fill_painted(branches, traits, segments, rates[0], rates[1], is_stationary)
    if root >= 0:
        fill_histories(branches, segments, 0, rates[0], traits.keep[0], 1.0, columns, root)
