"""Seeded random causal graphs, and the definitions that graph questions are checked against."""

import itertools
import random

import networkx as nx


def random_dag(seed, n_nodes=None, n_edges=None, n_latent=None):
    """Names are shuffled, so that their order is not the causal order."""
    rng = random.Random(seed)
    names = [f"v{number}" for number in range(n_nodes or rng.randint(4, 7))]
    rng.shuffle(names)
    pairs = list(itertools.combinations(names, 2))
    graph = nx.DiGraph(rng.sample(pairs, n_edges or rng.randint(len(names) - 2, min(len(pairs), 2 * len(names)))))
    graph.add_nodes_from(names)
    graph.add_nodes_from(rng.sample(names[:-1], rng.randint(0, 2) if n_latent is None else n_latent), latent=True)
    return graph


def measured(graph):
    return sorted(node for node, is_latent in graph.nodes(data="latent") if not is_latent)


def subsets(names):
    return [frozenset(chosen) for size in range(len(names) + 1) for chosen in itertools.combinations(names, size)]


def minimal(sets):
    return {one for one in sets if not any(other < one for other in sets)}


def all_paths(graph, x, y):
    return [tuple(path) for path in nx.all_simple_paths(graph.to_undirected(as_view=True), x, y)]


def is_open(graph, path, given):
    for before, node, after in zip(path, path[1:], path[2:], strict=False):
        if graph.has_edge(before, node) and graph.has_edge(after, node):
            if given.isdisjoint({node, *nx.descendants(graph, node)}):
                return False
        elif node in given:
            return False
    return True


def separations(graph):
    """Every true statement of independence among the measured traits."""
    names = measured(graph)
    return {
        (x, y, given)
        for x, y in itertools.combinations(names, 2)
        for given in subsets([name for name in names if name not in (x, y)])
        if nx.is_d_separator(graph, x, y, given)
    }
