"""A model's keywords, written onto its graph as the attributes that they stand for."""

import re
from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from phylocause.data.study import Study
from phylocause.graphs.causal.attributes import OF_NODES, check_timing
from phylocause.graphs.causal.nodes import find_nodes
from phylocause.graphs.errors import InputError, listing, suggestion, warn
from phylocause.models.markov.structures import as_attribute
from phylocause.models.variables import find_source, require_study

OF_ONE_TRAIT = ("reference", "se", "trials", "offset", "order")


def present_of(study: Study, name: str) -> str:
    """The trait of a node `past(x)`, which is x a moment earlier; any other node is its own."""
    earlier = re.fullmatch(r"past\((.+)\)", name)
    return earlier[1].strip() if earlier and name not in study.columns else name


def annotate(graph: nx.DiGraph, study: Study, *, timing: Any = None, latent: Any = None, **options: Any) -> None:
    """Set each option on the nodes. One value is the default for all nodes; a mapping names its own."""
    require_study(study)
    for name in [latent] if isinstance(latent, str) else latent or ():
        graph.nodes[find_nodes(graph, name)[0]]["latent"] = latent[name] if isinstance(latent, Mapping) else True
    _set_timing(graph, timing)
    lagged = [node for node in graph if present_of(study, node) != node]
    for node in lagged:
        graph.add_node(present_of(study, node))
        if graph.in_degree(node) or any(
            own.setdefault("timing", "history") != "history" for own in graph[node].values()
        ):
            raise InputError(f"'{node}' can have no cause, and acts only with timing='history'. Correct its arrows.")
    for node, attributes in graph.nodes.items():
        for name in attributes.keys() - set(OF_NODES):
            if hint := suggestion(str(name), OF_NODES):
                warn(f"The attribute '{name}' of '{node}' is ignored.{hint}")

    # A latent node reads no column, and nor does one that carries its own regime map.
    traits = {node: own for node, own in graph.nodes.items() if own.get("regimes") is None and node not in lagged}
    sources = {node: (node, "") if own.get("latent") else find_source(study, node) for node, own in traits.items()}
    first_with: dict[tuple[str, str | None], str] = {}
    for node, source in sources.items():
        if first_with.setdefault(source, node) != node:
            raise InputError(f"'{first_with[source]}' and '{node}' are the same trait. Write it one way throughout.")

    for option, value in options.items():
        value = value.to_dict() if isinstance(value, pd.Series) else value
        if option == "root" and isinstance(value, Mapping) and len(graph) == 1 and not value.keys() & set(graph):
            value = {node: dict(value) for node in graph}  # the one trait's weights, by state
        if isinstance(value, Mapping):
            for name, setting in value.items():
                for node in _nodes_named(name, option, sources):
                    graph.nodes[node][option] = setting.to_dict() if isinstance(setting, pd.Series) else setting
        elif value is not None:
            if option in OF_ONE_TRAIT and len(graph) > 1:
                raise InputError(f"Say which trait `{option}` is for, as in {option}={{'trait': {value!r}}}.")
            for attributes in graph.nodes.values():
                attributes.setdefault(option, value)
    for attributes in graph.nodes.values():
        if (order := attributes.get("order")) is not None:
            attributes["order"] = (
                [part.strip() for part in order.split(",")] if isinstance(order, str) else np.ravel(order).tolist()
            )
        for option, family in {"trials": "binomial", "offset": "count", "order": "discrete"}.items():
            if attributes.get(option) is not None:
                attributes.setdefault("family", family)
        if "rates" in attributes:
            attributes["rates"] = as_attribute(attributes["rates"])


def refuse_latent(graph: nx.DiGraph, method: str) -> None:
    if hidden := [node for node, is_latent in graph.nodes(data="latent") if is_latent]:
        raise InputError(f"{method} cannot fit the latent {listing(hidden)}. Use pc.Model, with timing='present'.")


def _set_timing(graph: nx.DiGraph, timing: Any) -> None:
    """A mapping is keyed by arrows, as 'x -> y' or ('x', 'y')."""
    for key, value in timing.items() if isinstance(timing, Mapping) else ():
        edge = tuple(part.strip() for part in key.split("->")) if isinstance(key, str) else tuple(key)
        if len(edge) != 2 or not graph.has_edge(*edge):
            raise InputError(f"`timing` names '{key}', which is not an arrow of the graph. Key it as 'x -> y'.")
        graph.edges[edge]["timing"] = value
    for cause, outcome, attributes in graph.edges(data=True):
        if isinstance(timing, str):
            attributes.setdefault("timing", timing)
        check_timing(attributes.get("timing", "present"), f"{cause} -> {outcome}")


def _nodes_named(name: str, option: str, sources: Mapping[str, tuple[str, str | None]]) -> list[str]:
    """A node answers to its own name, or else to its column's."""
    nodes = [name] if name in sources else [node for node, (column, _) in sources.items() if column == name]
    if not nodes:
        raise InputError(
            f"`{option}` names '{name}', which is not in the graph.{suggestion(str(name), sources)} "
            f"The graph has {listing(sources, 12)}."
        )
    return nodes
