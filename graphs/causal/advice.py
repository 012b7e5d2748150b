"""Which analysis a causal graph calls for, read from the graph unrolled over two sister species."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import networkx as nx

from phylocause.graphs.causal.adjustment import Effect, find_effect
from phylocause.graphs.causal.nodes import Names, hidden_nodes
from phylocause.graphs.causal.paths import OpenPath, walk_open_paths
from phylocause.graphs.causal.separators import BitGraph
from phylocause.graphs.causal.unrolling import at, inherited_traits, unroll
from phylocause.graphs.errors import listing

METHODS = OLS, PGLS, JOINT_HISTORY = "OLS", "PGLS", "joint history"
# How many adjustment sets are compared, and how many biasing paths are searched for their hidden causes.
_MOST_TRIED = 25
_EVENT = "event(a)"


@dataclass(frozen=True, repr=False)
class Advice:
    """What a graph says about estimating one effect.

    Attributes:
        identified: Whether enough species would reveal the effect, assuming only the graph and no singular event.
        adjust_for: The minimal adjustment set that needs the simplest method, or None where no set works.
        method: "OLS", "PGLS" or "joint history", or None where no regression helps. For an effect that is not
            identified, it lessens the bias and does not remove it.
        event_can_mislead: Whether one singular event could pass for the effect.
        inherited: The traits taken to be passed down in their own right.
        reasons: A sentence for each of "identified", "adjust_for", "method" and "event_can_mislead".
    """

    exposure: str
    outcome: str
    effect: str
    identified: bool
    adjust_for: frozenset[str] | None
    method: str | None
    event_can_mislead: bool
    inherited: frozenset[str]
    reasons: dict[str, str]

    def __repr__(self) -> str:
        verdict = "identified" if self.identified else "not identified"
        title = f"The {self.effect} effect of '{self.exposure}' on '{self.outcome}' is {verdict}."
        assumed = f"Inherited in their own right: {_named(self.inherited) or 'no traits'}."
        return "\n".join([title, *(f"- {sentence}" for sentence in (*self.reasons.values(), assumed))])


def advice(
    dag: str | nx.DiGraph, exposure: str, outcome: str, *, effect: str = "total", inherited: Names | None = None
) -> Advice:
    """Whether the "total" or "direct" effect is identified, what to adjust for, and by which method.

    `inherited` names the traits that are passed down in their own right, and not only through their causes. By
    default, as in `pc.Model`, these are all whose `process` is not "iid".

    Example:
        >>> import phylocause as pc
        >>> graph = "diet -> size -> range; diet -> range"
        >>> found = pc.graphs.advice(graph, "size", "range")
        >>> found.identified, found.adjust_for, found.method
        (True, frozenset({'diet'}), 'PGLS')
    """
    asked = find_effect(dag, exposure, outcome, effect)
    sisters = _Sisters(asked, inherited_traits(asked.graph, inherited))
    sets = itertools.islice(asked.adjustment_sets(), _MOST_TRIED)
    chosen = min(sets, key=lambda given: (METHODS.index(sisters.method(given)), len(given)), default=None)
    identified = chosen is not None or asked.is_identified()
    given = asked.candidates - hidden_nodes(asked.graph) if chosen is None else chosen
    method, reasons = _unadjustable(sisters, given, identified) if chosen is None else _adjusted(sisters, chosen)
    if not asked.carriers:
        link = "arrow" if effect == "direct" else "chain of arrows"
        reasons["identified"] = f"No {link} leads from '{exposure}' to '{outcome}', so by the graph the effect is zero."
    can_mislead = sisters.event_reaches_both(given)
    reasons["event_can_mislead"] = (
        "One singular event could shift both traits and pass for the effect, so let events compete, as pc.Model does."
        if can_mislead
        else "No singular event can pass for the effect, since none reaches both traits by another way."
    )
    ends = asked.exposure, asked.outcome
    return Advice(*ends, effect, identified, chosen, method, can_mislead, frozenset(sisters.inherited), reasons)


class _Sisters:
    """Questions about a regression in species a and b, whose ancestor is n1."""

    def __init__(self, effect: Effect, inherited: set[str]) -> None:
        self.effect, self.inherited, self.x, self.y = effect, inherited, effect.exposure, effect.outcome
        graph = unroll(effect.graph, "(a,b);", inherited=inherited, events=["a"])
        graph.remove_edges_from((at(self.x, tip), at(node, tip)) for node in effect.carriers for tip in "ab")
        self.with_event = BitGraph(graph)
        self.without_event = BitGraph(nx.restricted_view(graph, [_EVENT], []))

    def reaches(self, source: str, target: str, given: Iterable[str], tips: str = "ab") -> bool:
        """Whether a node is tied to a trait of species a, given some traits of some tips."""
        bits = self.with_event if source == _EVENT else self.without_event
        known = [at(trait, tip) for trait in given for tip in tips]
        return source in bits.number and not bits.separates(source, at(target, "a"), known)

    def needs_history(self, given: Iterable[str]) -> bool:
        """Whether the exposure, anywhere on the tree, is tied to the outcome by more than its effect at the tips."""
        return any(self.reaches(at(self.x, place), self.y, given) for place in ("a", "b", "n1"))

    def ancestors_in_residual(self, given: Iterable[str]) -> list[str]:
        """The traits whose ancestral values reach the outcome past a species' own predictors."""
        return [trait for trait in self.effect.graph if self.reaches(at(trait, "n1"), self.y, {self.x, *given}, "a")]

    def method(self, given: Iterable[str]) -> str:
        return JOINT_HISTORY if self.needs_history(given) else PGLS if self.ancestors_in_residual(given) else OLS

    def event_reaches_both(self, given: Iterable[str]) -> bool:
        return self.reaches(_EVENT, self.x, given) and self.reaches(_EVENT, self.y, given)


def _adjusted(sisters: _Sisters, given: frozenset[str]) -> tuple[str | None, dict[str, str]]:
    effect, x, y, method = sisters.effect, sisters.x, sisters.y, sisters.method(given)
    if given:
        adjust = f"Adjust for {_named(given)}, to close paths such as {_other_paths(effect, ())[0].text}"
    else:
        adjust = "Adjust for nothing, since no other path is open"
    if harmful := effect.barred - hidden_nodes(effect.graph) - {x, y}:
        adjust += f"; leave out {_named(harmful)}, which would block or distort the effect"
    if method == OLS:
        why = f"Use OLS: given {_named({x, *given})}, a species' '{y}' says nothing of its relatives'."
    elif method == PGLS:
        sources = _named(sisters.ancestors_in_residual(given))
        why = f"Use PGLS: relatives share the residual of '{y}', through their ancestors' {sources}."
    else:
        why = (
            f"Model the joint history: a 'history' arrow ties '{x}' to '{y}' through ancestors, which no regression "
            "on the living species can adjust for."
        )
    closed = f"Every other path between '{x}' and '{y}' is closed, or can be closed by measured traits."
    return method, {"identified": closed, "adjust_for": f"{adjust}.", "method": why}


def _unadjustable(sisters: _Sisters, given: Iterable[str], identified: bool) -> tuple[str | None, dict[str, str]]:
    effect, method = sisters.effect, None
    paths = _other_paths(effect, given)
    hidden = hidden_nodes(effect.graph) & effect.candidates & {node for path in paths for node in path.nodes}
    unseen = effect.graph.subgraph(hidden_nodes(effect.graph))
    on_tree = [node for node in hidden if sisters.inherited & {node, *nx.ancestors(unseen, node)}]
    adjust = f"No adjustment works, since {paths[0].text} stays open"
    if identified:
        verdict = "The measured traits determine it, though only through a formula such as the front door's."
        why = "No single regression estimates it, with or without the tree."
    else:
        verdict = f"The hidden {_named(hidden)} could make the same data with a different effect."
        why = f"No method removes the bias, and the tree cannot stand in for {_named(hidden)}."
        if on_tree:
            method = JOINT_HISTORY if sisters.needs_history(effect.candidates) else PGLS
            name = PGLS if method == PGLS else "A joint history"
            why = f"{name} helps only as far as the tree predicts {_named(on_tree)}, and the rest of the bias stays."
    adjust += f"; measuring {_named(hidden)} would help." if hidden else "."
    return method, {"identified": verdict, "adjust_for": adjust, "method": why}


def _other_paths(effect: Effect, given: Iterable[str]) -> list[OpenPath]:
    """Some open paths that are no part of the effect, shortest first."""
    paths = walk_open_paths(effect.without_effect, effect.exposure, effect.outcome, given)
    return sorted(itertools.islice(paths, _MOST_TRIED), key=lambda path: len(path.nodes))


def _named(names: Iterable[str]) -> str:
    return listing(sorted(names), 12)
