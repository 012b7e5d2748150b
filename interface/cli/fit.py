"""`phylocause fit`."""

import argparse

from phylocause.cli.inputs import build_model, read_study
from phylocause.cli.outputs import fit_and_write, fit_tables
from phylocause.graphs.errors import InputError


def run(arguments: argparse.Namespace) -> int:
    study, graph = read_study(arguments)
    if not graph:
        raise InputError(f'Give a graph in quotes, such as "x -> y". The columns are {", ".join(study.columns)}.')
    return fit_and_write(arguments, build_model(arguments, study, graph).fit, fit_tables, lambda fit, folder: {})
