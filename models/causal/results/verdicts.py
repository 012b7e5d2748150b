"""Whether an effect is replicated, singular or unsupported."""

import numpy as np

from phylocause.inference.gaussian.gram import gram_of
from phylocause.models.causal.draws import Draws
from phylocause.models.causal.results.estimands import Estimand
from phylocause.models.causal.results.events import event_probabilities
from phylocause.models.causal.results.fast_clade import find_fast_clade
from phylocause.models.causal.results.replicates import Replicates
from phylocause.models.verdicts import LEAST_REPLICATES, LIKELY, Judgement, Reason, Verdict

_STATES = 100
_MOST_SUSPECTS = 8


def judge(estimand: Estimand, main: Draws, ordinary: Draws, replicates: Replicates) -> Judgement:
    """`main` allows events if the model does."""
    is_few, is_found = replicates.count < LEAST_REPLICATES, _is_found(estimand, main)
    if is_found and not is_few:
        if not main.spec.node(estimand.node.name).jumps:
            return Judgement(Verdict.UNTESTED)
        fast = find_fast_clade(estimand, main)
        if fast and not estimand.excludes_zero(main, fast.widening):
            return Judgement(Verdict.UNSUPPORTED, Reason.FAST_CLADE, (fast.node,))
        return Judgement(Verdict.REPLICATED)
    if _is_found(estimand, ordinary):
        if is_few:
            return Judgement(Verdict.SINGULAR, Reason.FEW_CHANGES, replicates.branches)
        if culprits := _culprits(estimand, main, ordinary):
            return Judgement(Verdict.SINGULAR, Reason.EVENT, culprits)
    reason = Reason.FEW_CHANGES if is_found else Reason.PRIOR if estimand.excludes_zero(main) else Reason.INTERVAL
    return Judgement(Verdict.UNSUPPORTED, reason)


def _is_found(estimand: Estimand, draws: Draws) -> bool:
    """The interval excludes zero. A user's prior can make it do so by itself, so then the likelihood must agree."""
    slopes = [slope for slope, weight in zip(estimand.node.slopes, estimand.weights, strict=True) if weight]
    if not estimand.excludes_zero(draws) or all(slope.is_normal and not slope.prior.parameters[0] for slope in slopes):
        return estimand.excludes_zero(draws)
    return bool(np.sign(estimand.standardized(draws).mean()) * _strengths(estimand, draws, [[]])[0] > 1.96)


def _culprits(estimand: Estimand, main: Draws, ordinary: Draws) -> tuple[int, ...]:
    """The likely events that account for the weakening of a slope.

    Strength is the slope over its SD, by the likelihood alone. The events account for the loss if switching them off,
    with all else as drawn, restores at least half of it. Those named are the ones that restore most on their own.
    """
    probability = event_probabilities(main)
    suspects = [row for row in np.argsort(-probability).tolist() if probability[row] > LIKELY]
    if not suspects:
        return ()
    [before] = _strengths(estimand, ordinary, [[]])
    strengths = np.sign(before) * _strengths(
        estimand, main, [[], suspects, *([row] for row in suspects[:_MOST_SUSPECTS])]
    )
    loss = abs(before) - strengths[0]
    together, *alone = strengths[1:] - strengths[0]
    # The floor keeps Monte Carlo noise, at the very edge of the interval, from blaming a bystander.
    if together < max(loss / 2, 0.1):
        return ()
    ranked = sorted(zip(alone, suspects, strict=False), reverse=True)
    return tuple(row for gain, row in ranked[:3] if gain >= ranked[0][0] / 2 or row == ranked[0][1])


def _strengths(estimand: Estimand, draws: Draws, switched_off: list[list[int]]) -> np.ndarray:
    layout, node = draws.spec.layout, draws.spec.node(estimand.node.name)
    moments = []
    for state in draws.states(_STATES):
        traits, design = state.conditioned(node), state.design(node)
        for rows in switched_off:
            traits.events[state.events] = [row not in rows for row in layout.row[state.events].tolist()]
            gram = gram_of(layout.branches, traits, design)
            direction = estimand.direction(gram)
            moments.append((direction @ gram[:-1, -1], direction[1:] @ estimand.weights))
    mean, variance = np.reshape(moments, (-1, len(switched_off), 2)).T
    return mean.mean(axis=1) / np.sqrt(variance.mean(axis=1) + mean.var(axis=1))
