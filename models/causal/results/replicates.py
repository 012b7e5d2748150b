"""How many independent changes in its cause an effect rests on."""

import math
from dataclasses import dataclass

import numpy as np

from phylocause.inference.gaussian.gram import gram_of
from phylocause.inference.gaussian.passes import D_SHIFT, D_STATE, smooth
from phylocause.inference.parsimony import parsimony
from phylocause.models.causal.draws import Draws
from phylocause.models.causal.nodes import Node
from phylocause.models.causal.spec import Spec
from phylocause.models.variables import Factor

_STATES = 101


@dataclass(frozen=True)
class Replicates:
    count: float
    branches: tuple[int, ...]  # those that carry the changes, where there are few


def count_replicates(draws: Draws, node: Node, index: int) -> Replicates:
    """For one of a node's predictors. A product with a factor is no better replicated than that factor's level."""
    predictor, counts = node.predictors[index], []
    if predictor.indicators:
        counts.append(_count_changes(draws.spec, node, predictor.indicators))
    if predictor.continuous:
        counts.append(_effective_branches(draws, node, index))
    return min(counts, key=lambda replicates: replicates.count)


def _count_changes(spec: Spec, node: Node, indicators: list[tuple[Factor, int]]) -> Replicates:
    """The least number of changes into or out of a level, or a combination of levels."""
    may_be_in = np.all([factor.allowed[:, level] for factor, level in indicators], axis=0)
    must_be_in = may_be_in & np.all([factor.exact for factor, _ in indicators], axis=0)
    return _parsimony(spec, node, np.column_stack([~must_be_in, may_be_in]))


def count_in_outcome(spec: Spec, node: Node) -> Replicates:
    """The least number of changes in a discrete outcome, or in the level that this liability is for."""
    if not isinstance(node.variable, Factor) or node.outcome is None:
        return Replicates(math.inf, ())
    if len(liabilities := node.outcome.liabilities) > 1:
        return count_between(spec, node, node.variable, 0, 1 + liabilities.index(node.name))
    return _parsimony(spec, node, node.variable.allowed)


def count_between(spec: Spec, node: Node, factor: Factor, a: int, b: int) -> Replicates:
    """The least number of changes between two levels. Changes to and from other levels do not replicate theirs."""
    return _parsimony(spec, node, np.column_stack([factor.value != b, factor.value != a]))


def count_differences(spec: Spec, node: Node, a: tuple[Factor, int], b: tuple[Factor, int]) -> Replicates:
    """The least number of changes in whether two factors' levels go together. Only those tell their effects apart."""
    differ = a[0].allowed[:, a[1]] != b[0].allowed[:, b[1]]
    return _parsimony(spec, node, np.column_stack([~differ, differ]) | ~(a[0].exact & b[0].exact)[:, None])


def _parsimony(spec: Spec, node: Node, allowed: np.ndarray) -> Replicates:
    # A species without the outcome says nothing about the effect, so it cannot add a replicate.
    allowed = allowed | ~node.measured[:, None]
    count, states = parsimony(spec.layout.branches, allowed)
    changed = spec.layout.row[states != states[spec.layout.branches.parent]]
    return Replicates(float(count), tuple(np.unique(changed)[:3].tolist()))


def _effective_branches(draws: Draws, node: Node, index: int) -> Replicates:
    """The median of 1 / sum(h**2), with h each branch's share of the cause's standardised squared change."""
    layout, branches = draws.spec.layout, draws.spec.layout.branches
    causes = [draws.spec.node(name) for name in sorted(v.name for v in node.predictors[index].continuous)]
    if any(own.is_latent for own in (node, *causes)):
        return Replicates(math.nan, ())
    others = [column for column in range(len(node.predictors) + 1) if column != index + 1]
    # A value that was filled in from the outcome is no evidence about the effect.
    measured = np.all([own.measured for own in (node, *causes)], axis=0)
    if measured.sum() <= len(others):
        return Replicates(0.0, ())
    counts, mean_shares = [], np.zeros(layout.n_nodes)
    for state in draws.states(_STATES):
        design = state.design(node)[[*others, index + 1]]
        traits = state.process(causes[0])
        traits.noise[0, measured] = state.error(causes[0]) ** 2
        gram = gram_of(branches, traits, design)
        traits.value[0] = design[-1] - np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1])[0] @ design[:-1]
        _, table = smooth(branches, traits, 0)
        change = traits.variance[0] * table[D_STATE] ** 2 + traits.jump[0] * traits.events * table[D_SHIFT] ** 2
        change[branches.tip_nodes[measured]] += (
            traits.noise[0, measured] * table[D_STATE, branches.tip_nodes[measured]] ** 2
        )
        shares = np.bincount(layout.row, change) / change.sum()
        counts.append(1 / (shares @ shares))
        mean_shares[: len(shares)] += shares
    return Replicates(float(np.median(counts)), (int(mean_shares.argmax()),))
