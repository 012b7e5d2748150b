"""Reorder, prune and reroot trees that are held as flat arrays."""

import numpy as np

from phylocause.graphs.newick import Nodes, Painting


def in_preorder(nodes: Nodes) -> Nodes:
    """The nodes that descend from the root, in depth-first order. Siblings keep their order."""
    children: list[list[int]] = [[] for _ in range(len(nodes.parent) + 1)]
    for node, parent in enumerate(nodes.parent.tolist()):
        children[parent].append(node)
    order, waiting = [], children[-1][:1]
    while waiting:
        order.append(waiting.pop())
        waiting.extend(reversed(children[order[-1]]))
    return _select(nodes, np.array(order, np.int64))


def _select(nodes: Nodes, order: np.ndarray) -> Nodes:
    # The spare last slot maps the root's parent, -1, to itself.
    position = np.full(len(nodes.parent) + 1, -1, np.int64)
    position[order] = np.arange(len(order))
    chosen = order.tolist()
    segments = nodes.segments and [nodes.segments[node] for node in chosen]
    return Nodes(position[nodes.parent[order]], nodes.length[order], [nodes.labels[node] for node in chosen], segments)


def pruned(nodes: Nodes, alive: np.ndarray, root: int) -> Nodes:
    """Keep the `alive` nodes from `root` down, and join the branches on either side of each one-child node."""
    alive = alive.copy()
    alive[:root] = False
    passed_over = alive & (np.bincount(nodes.parent[1:][alive[1:]], minlength=len(alive)) == 1)
    passed_over[root] = False
    parent, length, labels = nodes.parent.tolist(), nodes.length.tolist(), list(nodes.labels)
    segments = None if nodes.segments is None else list(nodes.segments)
    is_inner = (np.bincount(nodes.parent[1:], minlength=len(alive)) > 0).tolist()
    for node in (np.flatnonzero(alive[1:] & passed_over[nodes.parent[1:]]) + 1).tolist():
        above = parent[node]
        parent[node] = parent[above]
        length[node] += length[above]
        if is_inner[node]:  # it now spans the same tips as the node above, so that name still fits
            labels[node] = labels[node] or labels[above]
        if segments:
            segments[node] = _joined(segments[above], segments[node])
    if root:
        parent[root], length[root] = -1, np.nan
        if segments:
            segments[root] = ()
    return _select(Nodes(np.array(parent), np.array(length), labels, segments), np.flatnonzero(alive & ~passed_over))


def _joined(upper: Painting, lower: Painting) -> Painting:
    if not (upper and lower):
        return ()
    if upper[-1][0] != lower[0][0]:
        return upper + lower
    return (*upper[:-1], (lower[0][0], upper[-1][1] + lower[0][1]), *lower[1:])


def rerooted(nodes: Nodes, below: int, distance: float) -> Nodes:
    """Put a new root on the branch that leads to `below`, at `distance` above that node.

    The old root must have at least two children.
    """
    parent, length, labels = [*nodes.parent.tolist(), -1], [*nodes.length.tolist(), np.nan], [*nodes.labels, ""]
    root = len(parent) - 1
    node, above, span = parent[below], root, length[below] - distance
    parent[below], length[below] = root, distance
    while node >= 0:
        next_node, next_span = parent[node], length[node]
        # A reversed node heads another clade, which its name or support does not describe.
        parent[node], length[node], labels[node] = above, span, ""
        node, above, span = next_node, node, next_span
    if parent.count(0) == 1:
        only_child = parent.index(0)
        parent[only_child] = parent[0]
        length[only_child] += length[0]
        parent[0] = 0  # cut off from the root, so left out
    return in_preorder(Nodes(np.array(parent), np.array(length), labels))
