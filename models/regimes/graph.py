"""Hypotheses and covariates of one trait, as the causal graph that they stand for."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import networkx as nx

from phylocause.data.study import Study
from phylocause.graphs.errors import InputError
from phylocause.graphs.regimes import RegimeMap
from phylocause.graphs.tree import Tree
from phylocause.models.options import annotate
from phylocause.models.variables import require_study

type Hypotheses = Mapping[str, RegimeMap | Tree | str] | Sequence[str] | str | None


def regime_graph(
    study: Study, trait: str, hypotheses: Hypotheses, covariates: Sequence[str] | str, **options: Any
) -> nx.DiGraph:
    """Each hypothesis acts along the tree's history, and each covariate at the tips. The options are the trait's."""
    require_study(study)
    if isinstance(hypotheses, RegimeMap | Tree):
        raise InputError("Each hypothesis needs a name. Pass them as {'name': regimes}.")
    if not isinstance(hypotheses, Mapping):
        hypotheses = {name: name for name in _names(hypotheses)}
    if not all(isinstance(name, str) for name in hypotheses):
        raise InputError("Each hypothesis needs a name. Pass them as {'name': regimes}.")
    names = [trait, *hypotheses, *_names(covariates)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"'{repeated[0]}' is given twice among the trait, the hypotheses and the covariates. Rename one."
        )
    graph = nx.DiGraph()
    graph.add_node(trait, **{name: value for name, value in options.items() if value is not None})
    for name, regimes in hypotheses.items():
        if regimes is None or (isinstance(regimes, str) and regimes not in study.columns and Path(regimes).is_file()):
            raise InputError(
                f"'{name}' must be a discrete column or a map. Read a SIMMAP file with pc.read_regimes(path)."
            )
        graph.add_node(name, regimes=RegimeMap(regimes) if isinstance(regimes, Tree) else regimes)
        graph.add_edge(name, trait, timing="history")
    graph.add_edges_from((name, trait) for name in _names(covariates))
    annotate(graph, study)
    return graph


def _names(given: Sequence[str] | str | None) -> list[str]:
    return [given] if isinstance(given, str) else [] if given is None else list(given)
