"""`phylocause regimes`."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

from phylocause.cli.inputs import read_priors, read_study
from phylocause.cli.outputs import fit_and_write, fit_tables
from phylocause.data.study import Study
from phylocause.data.trees import read_regimes
from phylocause.graphs.errors import InputError


def run(arguments: argparse.Namespace) -> int:
    from phylocause.model import Model
    from phylocause.models.regimes.graph import regime_graph

    study, trait = read_study(arguments)
    if not trait or (arguments.example and not arguments.tree):
        raise InputError(f"Name the trait to explain. The columns are {', '.join(study.columns)}.")
    hypotheses = dict(_hypothesis(entry, study, arguments.root_regime) for entry in arguments.hypothesis)
    if len(hypotheses) < len(arguments.hypothesis):
        raise InputError("Two hypotheses have the same name. Name each, as in --hypothesis NAME=FILE.")
    if arguments.no_events and not hypotheses:
        raise InputError(
            "With --no-events there must be a --hypothesis. For one optimum, use: phylocause fit --process ou."
        )
    options = {name: getattr(arguments, name) for name in ("se", "estimate_error", "process", "rates", "histories")}
    events = False if arguments.no_events else "shifts"
    graph = regime_graph(
        study, trait, hypotheses, arguments.covariate, events=events, root=arguments.root_state, **options
    )
    return fit_and_write(arguments, Model(graph, study, priors=read_priors(arguments)).fit, _tables, _write_map)


def _hypothesis(entry: str, study: Study, root_regime: str | None) -> tuple[str, Any]:
    name, _, source = entry.rpartition("=")
    if source in study.columns or not (Path(source).suffix or Path(source).exists()):
        return name or source, source
    return name or Path(source).name.partition(".")[0], read_regimes(source, root_regime=root_regime)


def _tables(fit: Any) -> dict[str, pd.DataFrame]:
    return fit_tables(fit) | {name: getattr(fit, name)() for name in ("origins", "shift_sets", "explained_away")}


def _write_map(fit: Any, folder: Path) -> dict[str, Any]:
    from phylocause.models.regimes.results.shifts import likely_shifts
    from phylocause.models.verdicts import LIKELY

    path = folder / "shifts.simmap"
    if not fit.converged or not likely_shifts(fit._record.draws, LIKELY):
        path.unlink(missing_ok=True)  # an earlier fit's map would pass for this one's
        return {"map": None}
    fit.to_regimes().write(path)
    return {"map": str(path)}
