"""A causal graph laid over a tree, with a node for each trait in each species and ancestor (Uyeda et al. 2018)."""

import itertools
from collections.abc import Iterable, Sequence

import networkx as nx

from phylocause.graphs.causal.attributes import check_timing
from phylocause.graphs.causal.nodes import Names, find_nodes, hidden_nodes
from phylocause.graphs.dags import causal_order, explicit_dag
from phylocause.graphs.errors import InputError
from phylocause.graphs.tree import Tree

FOUR_SPECIES = "((a,b),(c,d));"
MOST_NODES = 5_000


def unroll(
    dag: str | nx.DiGraph,
    tree: Tree | str = FOUR_SPECIES,
    *,
    inherited: Names | None = None,
    events: Sequence[Names] = (),
) -> nx.DiGraph:
    """The graph of every trait at every node of a small tree, on which d-separation shows when phylogeny matters.

    `x@a` is trait x in species a. Ancestors (`x@n1` at the root, `x@n2` and so on) are latent, and hold the part of a
    trait that is passed down. A "present" arrow joins values within a species; a "history" arrow acts on every branch.

    Args:
        tree: A `Tree`, or Newick text.
        inherited: The traits that are passed down in their own right. By default, all whose `process` is not "iid".
        events: For each singular event, the tips that span its clade. Its node, such as `event(n2)`, is a latent
            cause of every trait there, except those with `events=false`.
    """
    graph = explicit_dag(dag)
    tree = Tree.from_newick(tree) if isinstance(tree, str) else tree
    if not isinstance(tree, Tree):
        raise InputError(f"A graph is unrolled over a Tree or Newick text, not {type(tree).__name__}.")
    if (size := len(graph) * tree.n_nodes) > MOST_NODES:
        raise InputError(
            f"The unrolled graph would have {size:,} nodes, and the limit is {MOST_NODES:,}. Prune the tree."
        )
    passed_down = inherited_traits(graph, inherited)
    history = _history_arrows(graph, passed_down)
    places, tips, hidden = _place_names(tree), set(tree.tip_nodes.tolist()), hidden_nodes(graph)
    with_ancestors = passed_down | {cause for cause, _ in history}
    unrolled = nx.DiGraph(tree=tree, traits=causal_order(graph))

    def add(name: str, node: int, is_latent: bool, **more: str) -> None:
        if name in unrolled:
            raise InputError(f"Two nodes would be named '{name}'. Rename that trait or species.")
        unrolled.add_node(name, latent=is_latent, tree_node=node, **more)

    for node, (place, parent) in enumerate(zip(places, tree.parent.tolist(), strict=True)):
        for trait in unrolled.graph["traits"]:
            if node in tips or trait in with_ancestors:
                add(at(trait, place), node, trait in hidden or node not in tips, trait=trait)
        within = graph.edges if node in tips else history
        unrolled.add_edges_from((at(cause, place), at(trait, place)) for cause, trait in within)
        along = [*((trait, trait) for trait in sorted(passed_down)), *history] if node else []
        unrolled.add_edges_from((at(cause, places[parent]), at(trait, place)) for cause, trait in along)

    for node in dict.fromkeys(map(tree.common_ancestor, [events] if isinstance(events, str) else events)):
        if node == 0:
            raise InputError("An event above the root shifts all species alike. Name the tips of a smaller clade.")
        add(event := f"event({places[node]})", node, True)
        for trait, jumps in graph.nodes(data="events", default=True):
            # A shift lasts even in a trait that is otherwise not passed down.
            reached = [places[node]] if trait in passed_down else tree.tips_below(node)
            unrolled.add_edges_from((event, at(trait, place)) for place in reached if jumps)
    return unrolled


def at(trait: str, place: str) -> str:
    return f"{trait}@{place}"


def inherited_traits(graph: nx.DiGraph, named: Iterable[str] | None) -> set[str]:
    if named is not None:
        return set(find_nodes(graph, named))
    return {node for node, process in graph.nodes(data="process") if str(process).strip().lower() not in ("iid", "ols")}


def _history_arrows(graph: nx.DiGraph, passed_down: set[str]) -> list[tuple[str, str]]:
    """An ancestor's value of a cause is its own inherited part plus its "present" causes, so those act too."""
    history = []
    for cause, trait, timing in graph.edges(data="timing", default="present"):
        check_timing(timing, f"{cause} -> {trait}")
        if timing == "history":
            if trait not in passed_down:
                raise InputError(
                    f"'{cause} -> {trait}' acts through history, but '{trait}' is not inherited. Make it inherited, "
                    "or give the arrow the timing 'present'."
                )
            history.append((cause, trait))
    present = nx.restricted_view(graph, [], history)
    sources = {cause: {cause, *nx.ancestors(present, cause)} for cause in dict(history)}
    return sorted({(source, trait) for cause, trait in history for source in sources[cause]})


def _place_names(tree: Tree) -> list[str]:
    tips, numbers = set(tree.tip_nodes.tolist()), itertools.count(1)
    return [label if node in tips else f"n{next(numbers)}" for node, label in enumerate(tree.labels)]
