"""The parts of ArviZ's DataTree, and of a saved file, that every kind of fit has."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import xarray as xr

from phylocause import __version__
from phylocause.data.study import Study
from phylocause.graphs.dags import graph_from_dict, graph_to_dict
from phylocause.inference.diagnostics import Diagnostics
from phylocause.inference.settings import Settings
from phylocause.models.labels import grouped, variable_name
from phylocause.models.priors import Prior
from phylocause.models.variables import Factor, Variable

DRAWS = ("chain", "draw")


def data_tree(draws: Any, values: Mapping[str, np.ndarray], traits: Sequence[Variable], alarm: str) -> xr.DataTree:
    (arrays, coords), layout = grouped(values), draws.spec.layout
    counts = {name: np.arange(size) for name, size in zip(DRAWS, draws.shape, strict=True)}
    attrs = {
        "inference_library": "phylocause",
        "inference_library_version": __version__,
        "thinning": draws.thinning,
        "converged": int(not alarm),
    } | ({"warning": alarm} if alarm else {})
    posterior = {name: ((*DRAWS, *dims), array) for name, (dims, array) in arrays.items()}
    order = np.argsort(layout.order)
    observed = {variable_name(trait.name): ("species", _measured(trait)[order]) for trait in traits}
    groups = {
        "posterior": xr.Dataset(posterior, counts | coords, attrs),
        "sample_stats": xr.Dataset({"diverging": (DRAWS, draws.diverging)}, counts),
        "observed_data": xr.Dataset(observed, {"species": np.array(layout.tree.tips, dtype=object)}),
    }
    return xr.DataTree.from_dict(groups)


def _measured(trait: Variable) -> np.ndarray:
    if isinstance(trait, Factor):
        levels = np.array(trait.levels, object)
        return np.array(["" if row.all() else "&".join(levels[row]) for row in trait.allowed], object)
    return trait.in_units(trait.value)


def store_inputs(spec: Any, settings: Settings) -> dict[str, Any]:
    return {
        "study": spec.study.to_json(),
        "dag": graph_to_dict(spec.dag),
        "priors": {key: (prior.family, prior.parameters) for key, prior in spec.given_priors.items()},
        "settings": dataclasses.asdict(settings),
    }


def restore_inputs(facts: Mapping[str, Any]) -> tuple[nx.DiGraph, Study, dict[str, Any]]:
    priors = {key: Prior(family, tuple(parameters)) for key, (family, parameters) in facts["priors"].items()}
    return graph_from_dict(facts["dag"]), Study.from_json(facts["study"]), priors


def store_diagnostics(diagnostics: Diagnostics) -> dict[str, Any]:
    facts = {"diagnostics": diagnostics.table.to_dict("split"), "divergences": diagnostics.divergences}
    return facts | ({"interrupted": True} if diagnostics.interrupted else {})


def restore_diagnostics(facts: Mapping[str, Any]) -> Diagnostics:
    return Diagnostics(pd.DataFrame(**facts["diagnostics"]), facts["divergences"], "interrupted" in facts)
