"""Whether a dependence between two discrete traits is replicated, singular or unsupported."""

import math

import numpy as np

from phylocause.graphs.layout import Layout
from phylocause.inference.evidence import Estimate
from phylocause.inference.parsimony import parsimony
from phylocause.models.markov.spec import MarkovSpec
from phylocause.models.variables import Factor
from phylocause.models.verdicts import LEAST_REPLICATES, LIKELY, STRONG_LOG_BF, Judgement, Reason, Verdict

SIGNIFICANT = 0.05
_MOST_ERROR = 0.3


def least_changes(spec: MarkovSpec, trait: Factor, other: Factor) -> tuple[int, tuple[int, ...]]:
    """The least number of changes in a trait, and their branches. A species without the other trait adds none."""
    count, states = parsimony(spec.layout.branches, trait.allowed | ~other.observed[:, None])
    return count, tuple(np.unique(spec.layout.row[states != states[spec.layout.branches.parent]]).tolist())


def by_row(layout: Layout, places: np.ndarray) -> np.ndarray:
    """The probability of the event by node, with that of both branches at the root under the one that names them."""
    return np.bincount(layout.row[1:], places[1:], layout.n_nodes)


def is_precise(log_bf: Estimate) -> bool:
    """Far from the threshold, a larger error changes nothing."""
    return log_bf.error <= _MOST_ERROR + 0.05 * abs(log_bf.value - STRONG_LOG_BF)


def judge(spec: MarkovSpec, pair: tuple[int, int], log_bf: Estimate, p_value: float, places: np.ndarray) -> Judgement:
    """`p_value` is the likelihood-ratio test's, and `places` are the event's in the model without the dependence."""
    if math.isnan(log_bf.value) or not is_precise(log_bf):
        return Judgement(Verdict.UNCONVERGED)
    x, y = (spec.traits[number] for number in pair)
    count, branches = min(least_changes(spec, x, y), least_changes(spec, y, x))
    is_few, is_strong, rows = count < LEAST_REPLICATES, log_bf.value > STRONG_LOG_BF, by_row(spec.layout, places)
    if is_strong and not is_few:
        return Judgement(Verdict.REPLICATED if spec.has_events else Verdict.UNTESTED)
    if p_value < SIGNIFICANT and is_few:
        return Judgement(Verdict.SINGULAR, Reason.FEW_CHANGES, branches)
    if p_value < SIGNIFICANT and rows.max() > LIKELY:
        return Judgement(Verdict.SINGULAR, Reason.EVENT, (int(rows.argmax()),))
    return Judgement(Verdict.UNSUPPORTED, Reason.FEW_CHANGES if is_strong else Reason.INTERVAL)
