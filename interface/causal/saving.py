"""A causal record as ArviZ's DataTree, and as the facts and arrays of a saved file."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from phylocause import __version__
from phylocause.data.study import Study
from phylocause.graphs.dags import graph_from_dict, graph_to_dict
from phylocause.inference.diagnostics import Diagnostics
from phylocause.inference.evidence import Estimate
from phylocause.inference.settings import Settings
from phylocause.models.causal.draws import Draws
from phylocause.models.causal.labels import grouped, variable_name
from phylocause.models.causal.results.record import Analysis, CausalRecord
from phylocause.models.causal.results.replicates import Replicates
from phylocause.models.causal.results.verdicts import Judgement, Verdict
from phylocause.models.causal.spec import Spec, specify
from phylocause.models.priors import Prior

_DRAWS = ("chain", "draw")


def inference_data(analysis: Analysis, alarm: str) -> xr.DataTree:
    draws, spec = analysis.draws, analysis.draws.spec
    arrays, coords = grouped(spec, draws.in_units)
    counts = {name: np.arange(size) for name, size in zip(_DRAWS, draws.shape, strict=True)}
    attrs = {
        "inference_library": "phylocause",
        "inference_library_version": __version__,
        "thinning": draws.thinning,
        "converged": int(not alarm),
    } | ({"warning": alarm} if alarm else {})
    posterior = {name: ((*_DRAWS, *dims), array) for name, (dims, array) in arrays.items()}
    order = np.argsort(spec.layout.order)
    observed = {
        variable_name(node.name): ("species", node.trait.in_units(node.trait.value[order])) for node in spec.nodes
    }
    groups = {
        "posterior": xr.Dataset(posterior, counts | coords, attrs),
        "sample_stats": xr.Dataset({"diverging": (_DRAWS, draws.diverging)}, counts),
        "observed_data": xr.Dataset(observed, {"species": np.array(spec.layout.tree.tips, dtype=object)}),
    }
    return xr.DataTree.from_dict(groups)


def store(record: CausalRecord) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
    spec, analyses = (
        record.spec,
        {"ordinary": record.ordinary} | ({"main": record.main} if record.spec.has_events else {}),
    )
    facts = {
        "study": spec.study.to_json(),
        "dag": graph_to_dict(spec.dag),
        "priors": {key: (prior.family, prior.parameters) for key, prior in spec.given_priors.items()},
        "settings": dataclasses.asdict(record.settings),
        "judgements": _tuples(record.judgements),
        "analyses": {name: _analysis_facts(analysis) for name, analysis in analyses.items()},
    }
    return facts, {name: _arrays(analysis.draws) for name, analysis in analyses.items()}


def _tuples(records: Mapping[str, Any]) -> dict[str, tuple]:
    return {name: dataclasses.astuple(record) for name, record in records.items()}


def _analysis_facts(analysis: Analysis) -> dict[str, Any]:
    return {
        "parameters": list(analysis.draws.values),
        "effects": list(analysis.draws.profiles),
        "thinning": analysis.draws.thinning,
        "diagnostics": analysis.diagnostics.table.to_dict("split"),
        "divergences": analysis.diagnostics.divergences,
        "log_bf": _tuples(analysis.log_bf),
        "replicates": _tuples(analysis.replicates),
        "information_gain": analysis.information_gain,
    }


def _arrays(draws: Draws) -> xr.Dataset:
    return xr.Dataset(
        {
            "standardised": (("parameter", *_DRAWS), np.array(list(draws.values.values()))),
            "profiles": (
                ("arrow", *_DRAWS, "moment"),
                np.reshape(list(draws.profiles.values()), (-1, *draws.shape, 2)),
            ),
            "events": (("event", "draw_and_node"), draws.events),
            "unknowns": (("chain", "snapshot", "unknown"), draws.unknowns),
            "log_likelihood": (_DRAWS, draws.log_likelihood),
        }
    )


def restore(facts: Mapping[str, Any], groups: xr.DataTree) -> CausalRecord:
    priors = {key: Prior(family, tuple(parameters)) for key, (family, parameters) in facts["priors"].items()}
    spec = specify(graph_from_dict(facts["dag"]), Study.from_json(facts["study"]), priors)
    analyses = {
        name: _analysis(
            spec if name == "main" else spec.without_events(), Settings(**facts["settings"]), own, groups[name]
        )
        for name, own in facts["analyses"].items()
    }
    judgements = {
        name: Judgement(Verdict(verdict), tuple(branches), is_by_event)
        for name, (verdict, branches, is_by_event) in facts["judgements"].items()
    }
    return CausalRecord(analyses.get("main", analyses["ordinary"]), analyses["ordinary"], judgements)


def _analysis(spec: Spec, settings: Settings, facts: Mapping[str, Any], arrays: Any) -> Analysis:
    draws = Draws(
        spec,
        dict(zip(facts["parameters"], arrays["standardised"].values, strict=True)),
        dict(zip(facts["effects"], arrays["profiles"].values, strict=True)),
        arrays["events"].values,
        arrays["unknowns"].values,
        arrays["log_likelihood"].values,
        facts["thinning"],
    )
    known = {
        "log_bf": {name: Estimate(*pair) for name, pair in facts["log_bf"].items()},
        "replicates": {name: Replicates(count, tuple(nodes)) for name, (count, nodes) in facts["replicates"].items()},
        "information_gain": facts["information_gain"],
    }
    return Analysis(draws, Diagnostics(pd.DataFrame(**facts["diagnostics"]), facts["divergences"]), settings, known)
