"""`phylocause fit`."""

import argparse
from typing import Any

import pandas as pd

from phylocause.cli.inputs import build_model, read_study
from phylocause.cli.outputs import fit_and_write
from phylocause.graphs.errors import InputError


def run(arguments: argparse.Namespace) -> int:
    study, graph = read_study(arguments)
    if not graph:
        raise InputError(f'Give a graph in quotes, such as "x -> y". The columns are {", ".join(study.columns)}.')
    return fit_and_write(arguments, build_model(arguments, study, graph).fit, _tables, lambda fit, folder: {})


def _tables(fit: Any) -> dict[str, pd.DataFrame]:
    tables = (
        {"effects": fit.effects(), "ordinary_effects": fit.effects(events=False)}
        if fit.kind != "regimes"
        else {"effects": fit.effects()}
    )
    others = {"causal": ["contrasts"], "markov": ["rates", "changes"], "regimes": ["weights"]}[fit.kind]
    tables |= {name: getattr(fit, name)() for name in (*others, "parameters")}
    return {name: table.reset_index() for name, table in tables.items()}
