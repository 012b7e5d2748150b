"""A model's keywords, written onto its graph as the attributes that they stand for."""

from collections.abc import Mapping
from typing import Any

import networkx as nx

from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, listing, suggestion
from phylocause.models.variables import find_source, require_study


def annotate(graph: nx.DiGraph, study: Study, *, timing: Any = None, latent: Any = None, **options: Any) -> None:
    """Set each option on the nodes. One value is the default for all nodes; a mapping names its own."""
    require_study(study)
    hidden = [latent] if isinstance(latent, str) else list(latent or ())
    hidden += [node for node, is_latent in graph.nodes(data="latent") if is_latent]
    if hidden:
        raise InputError(
            f"The graph has the hidden cause {listing(hidden)}, and only measured traits can be fitted. "
            "Remove it, or replace 'a <-> b' by an arrow."
        )
    timings = list(timing.values()) if isinstance(timing, Mapping) else [timing]
    for value in [*timings, *(value for *_, value in graph.edges(data="timing"))]:
        if value not in (None, "present"):
            raise InputError(f"The timing '{value}' cannot be fitted. Use 'present': tip values act on tip values.")

    sources = {node: find_source(study, node) for node in graph}
    first_with: dict[tuple[str, str | None], str] = {}
    for node, source in sources.items():
        if first_with.setdefault(source, node) != node:
            raise InputError(f"'{first_with[source]}' and '{node}' are the same trait. Write it one way throughout.")

    for option, value in options.items():
        if isinstance(value, Mapping):
            for name, setting in value.items():
                for node in _nodes_named(name, option, sources):
                    graph.nodes[node][option] = setting
        elif value is not None:
            if option in ("reference", "se") and len(graph) > 1:
                raise InputError(f"Say which trait `{option}` is for, as in {option}={{'trait': {value!r}}}.")
            for attributes in graph.nodes.values():
                attributes.setdefault(option, value)


def _nodes_named(name: str, option: str, sources: Mapping[str, tuple[str, str | None]]) -> list[str]:
    """A node answers to its own name, or else to its column's."""
    nodes = [name] if name in sources else [node for node, (column, _) in sources.items() if column == name]
    if not nodes:
        raise InputError(
            f"`{option}` names '{name}', which is not in the graph.{suggestion(str(name), sources)} "
            f"The graph has {listing(sources, 12)}."
        )
    return nodes
