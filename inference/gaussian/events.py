"""A Gibbs sweep over the events of all branches, with jumps and ancestral states integrated out.

Branch b has an event with prior probability 1 - exp(-rate * share[b]). The walk keeps the messages from inside and
outside each branch current, so each event is drawn from its exact conditional in constant time. Discrete characters
may share the events; their upward passes must be current.
"""

import math

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.gaussian.messages import advance, along_jump, condition
from phylocause.inference.gaussian.passes import Traits, arriving, close, descend, read, upward, write
from phylocause.inference.jit import as_flag, as_index, inline, kernel, routine
from phylocause.inference.markov.passes import Characters
from phylocause.inference.markov.walk import close_characters, descend_characters, event_factor, family_factor


@routine
def sweep(branches: Branches, traits: Traits, characters: Characters, rate: float, rng: np.random.Generator) -> bool:
    """Redraw every event, and say whether any changed."""
    any_paired = False
    for k in range(len(traits.paired)):
        upward(branches, traits, k)
        any_paired |= traits.paired[k]
    if any_paired:
        return _walk(branches, traits, characters, rate, rng, as_flag(True))
    return _walk(branches, traits, characters, rate, rng, as_flag(False))


@kernel
def redraw_events(
    branches: Branches, traits: Traits, characters: Characters, rate: float, rng: np.random.Generator
) -> bool:
    return sweep(branches, traits, characters, rate, rng)


@inline
def _walk(
    branches: Branches, traits: Traits, characters: Characters, rate: float, rng: np.random.Generator, any_paired: bool
) -> bool:
    events, changed, has_characters = traits.events, False, len(characters.size) > 0
    # A subtree's messages are stale only if an event in it changed since the walk entered it.
    stale_up_to = -1
    for index in range(len(branches.tour)):
        node = as_index(branches.tour[index] >> 1)
        if branches.tour[index] & 1:
            if node <= stale_up_to:
                for k in range(len(traits.paired)):
                    close(branches, traits, k, node, any_paired and traits.paired[k])
                if has_characters:
                    close_characters(branches, characters, node)
            continue
        second = branches.second[node]
        if (
            second
            and (events[node] | events[node + 1] | events[second])
            and _slide(branches, traits, characters, node, rate, rng)
        ):
            changed, stale_up_to = True, node

        exponent, widening = 0.0, 1.0
        for k in range(len(traits.paired)):
            paired = any_paired and traits.paired[k]
            start, keep = arriving(branches, traits, k, node, paired), traits.keep[k, node]
            belief = advance(start, traits.variance[k, node], keep, traits.lasting[k, node] if paired else 0.0, paired)
            write(traits.outside, k, node, belief, paired)
            slope, information = along_jump(
                condition(belief, read(traits.inside, k, node, paired), paired)[1], keep, paired
            )
            wider = 1.0 + traits.jump[k] * information
            exponent += 0.5 * traits.heat[k] * traits.jump[k] * slope * slope / wider
            widening *= wider if traits.heat[k] == 1.0 else wider ** traits.heat[k]
        factor = event_factor(branches, characters, node) if has_characters else 1.0
        factor = factor if traits.heat[-1] == 1.0 else factor ** traits.heat[-1]
        event = _draw(rate * branches.share[node], factor, exponent, widening, rng.random())
        if event != events[node]:
            events[node], changed, stale_up_to = event, True, node
        if event or not node:
            for k in range(len(traits.paired)):
                descend(branches, traits, k, node, any_paired and traits.paired[k])
        if has_characters and second:
            descend_characters(branches, characters, node)
    return changed


@inline
def _draw(hazard: float, factor: float, exponent: float, widening: float, uniform: float) -> bool:
    """An event, at odds of expm1(hazard) * factor * exp(exponent) / sqrt(widening)."""
    # Most branches are settled by a bound on the odds, at the cost of no exponential: 2 * e**2 < 15.
    if hazard == 0.0 or (exponent < 2.0 and uniform > 15.0 * hazard * max(factor, 1.0)):
        return False
    return uniform * math.sqrt(widening) < (1.0 - uniform) * math.expm1(hazard) * factor * math.exp(exponent)


@inline
def pick_slide(branches: Branches, events: np.ndarray, node: int, rng: np.random.Generator) -> tuple[int, int]:
    """Two of the three branches that meet at a node: one with an event and one to take it, or else one twice."""
    choice = rng.random()
    a = node if choice < 2 / 3 else node + 1
    b = node + 1 if choice < 1 / 3 else as_index(branches.second[node])
    source, target = (a, b) if events[a] else (b, a)
    return (a, a) if events[a] == events[b] or branches.share[target] == 0.0 else (source, target)


@routine
def _slide(
    branches: Branches, traits: Traits, characters: Characters, node: int, rate: float, rng: np.random.Generator
) -> bool:
    """Offer to move an event between two of the three branches that meet at a node."""
    events = traits.events
    source, target = pick_slide(branches, events, node, rng)
    if source == target:
        return False
    before, factor = family(branches, traits, node), family_factor(branches, characters, node)
    events[source], events[target] = 0, 1
    prior_odds = math.expm1(rate * branches.share[target]) / math.expm1(rate * branches.share[source])
    odds = prior_odds * (family_factor(branches, characters, node) / factor) ** traits.heat[-1]
    if rng.random() < odds * math.exp(family(branches, traits, node) - before):
        return True
    events[source], events[target] = 1, 0
    family(branches, traits, node)
    family_factor(branches, characters, node)
    return False


@routine
def family(branches: Branches, traits: Traits, node: int) -> float:
    """Refresh the messages of a node and its children, and return the part of the log likelihood that they affect."""
    total = 0.0
    for k in range(len(traits.paired)):
        paired = traits.paired[k]
        for member in (node + 1, as_index(branches.second[node]), node):
            square, norm = close(branches, traits, k, member, paired)
            total -= 0.5 * traits.heat[k] * (square + math.log(norm))
        start = arriving(branches, traits, k, node, paired)
        total += traits.heat[k] * condition(start, read(traits.top, k, node, paired), paired)[2]
    return total
