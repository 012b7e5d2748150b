"""A causal record as ArviZ's DataTree, and as the facts and arrays of a saved file."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from phylocause.arrays import DRAWS, data_tree, restore_diagnostics, restore_inputs, store_diagnostics, store_inputs
from phylocause.inference.evidence import Estimate
from phylocause.inference.settings import Settings
from phylocause.markov.fit import restore_record, store_record
from phylocause.models.causal.building import specify
from phylocause.models.causal.draws import Draws
from phylocause.models.causal.results.record import Analysis, CausalRecord
from phylocause.models.causal.results.replicates import Replicates
from phylocause.models.causal.spec import Spec
from phylocause.models.verdicts import Judgement, Reason, Verdict


def inference_data(analysis: Analysis, alarm: str) -> xr.DataTree:
    draws = analysis.draws
    return data_tree(draws, draws.in_units, draws.spec.measured, alarm)


def store(record: CausalRecord) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
    spec, analyses = (
        record.spec,
        {"ordinary": record.ordinary} | ({"main": record.main} if record.spec.has_events else {}),
    )
    facts = store_inputs(spec, record.settings) | {
        "judgements": _tuples(record.judgements),
        "analyses": {name: _analysis_facts(analysis) for name, analysis in analyses.items()},
    }
    groups = {name: _arrays(analysis.draws) for name, analysis in analyses.items()}
    dependences = []
    for number, dependence in enumerate(record.dependences):
        dependence.effect_table(True)
        own, groups[f"dependence_{number}"] = store_record(dependence)
        dependences.append(own)
    return facts | {"known": record.known, "dependences": dependences}, groups


def _tuples(records: Mapping[str, Any]) -> dict[str, tuple]:
    return {name: dataclasses.astuple(record) for name, record in records.items()}


def _analysis_facts(analysis: Analysis) -> dict[str, Any]:
    return {
        "parameters": list(analysis.draws.values),
        "effects": list(analysis.draws.profiles),
        "thinning": analysis.draws.thinning,
        **store_diagnostics(analysis.diagnostics),
        "log_bf": _tuples(analysis.log_bf),
        "replicates": _tuples(analysis.replicates),
        "information_gain": analysis.information_gain,
    }


def _arrays(draws: Draws) -> xr.Dataset:
    return xr.Dataset(
        {
            "standardised": (("parameter", *DRAWS), np.array(list(draws.values.values()))),
            "profiles": (
                ("arrow", *DRAWS, "moment"),
                np.reshape(list(draws.profiles.values()), (-1, *draws.shape, 2)),
            ),
            "events": (("event", "draw_and_node"), draws.events),
            "kept": ("snapshot", draws.kept),
            "unknowns": (("chain", "snapshot", "unknown"), draws.unknowns),
            "log_likelihood": (DRAWS, draws.log_likelihood),
        }
    )


def restore(facts: Mapping[str, Any], groups: xr.DataTree) -> CausalRecord:
    spec = specify(*restore_inputs(facts))
    analyses = {
        name: _analysis(
            spec if name == "main" else spec.without_events(), Settings(**facts["settings"]), own, groups[name]
        )
        for name, own in facts["analyses"].items()
    }
    judgements = {
        name: Judgement(Verdict(verdict), Reason(reason), tuple(branches))
        for name, (verdict, reason, branches) in facts["judgements"].items()
    }
    dependences = tuple(
        restore_record(own, Settings(**facts["settings"]), saved, groups[f"dependence_{number}"])
        for number, (own, saved) in enumerate(zip(spec.dependences, facts["dependences"], strict=False))
    )
    main = analyses.get("main", analyses["ordinary"])
    return CausalRecord(main, analyses["ordinary"], dependences, judgements, facts["known"])


def _analysis(spec: Spec, settings: Settings, facts: Mapping[str, Any], arrays: Any) -> Analysis:
    draws = Draws(
        spec,
        dict(zip(facts["parameters"], arrays["standardised"].values, strict=True)),
        dict(zip(facts["effects"], arrays["profiles"].values, strict=True)),
        arrays["events"].values,
        arrays["kept"].values,
        arrays["unknowns"].values,
        arrays["log_likelihood"].values,
        facts["thinning"],
    )
    known = {
        "log_bf": {name: Estimate(*pair) for name, pair in facts["log_bf"].items()},
        "replicates": {name: Replicates(count, tuple(nodes)) for name, (count, nodes) in facts["replicates"].items()},
        "information_gain": facts["information_gain"],
    }
    return Analysis(draws, restore_diagnostics(facts), settings, known)
