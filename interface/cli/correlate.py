"""`phylocause correlate`."""

import argparse
from typing import Any

import pandas as pd

from phylocause.cli.inputs import by_trait, read_priors, read_study
from phylocause.cli.outputs import fit_and_write
from phylocause.graphs.errors import InputError


def run(arguments: argparse.Namespace) -> int:
    from phylocause.markov.correlation import correlation_test

    given = [word for word in (arguments.tree, arguments.table, arguments.graph, arguments.second) if word]
    columns = given if arguments.example else given[2:]
    if arguments.example:
        arguments.tree = arguments.table = None
    study = read_study(arguments)[0]
    if len(columns) != 2:
        discrete = [name for name in study.columns if study.kind(name) == "discrete"]
        raise InputError(f"Name two discrete traits. The discrete columns are: {', '.join(discrete) or 'none'}.")
    options: dict[str, Any] = {
        "rates": by_trait(arguments.rates, columns),
        "root": by_trait(arguments.root_state, columns),
    }

    def test(**sampling: Any) -> Any:
        return correlation_test(study, columns[0], columns[1], priors=read_priors(arguments), **options, **sampling)

    return fit_and_write(arguments, test, _tables, _facts)


def _tables(test: Any) -> dict[str, pd.DataFrame]:
    tables = {"models": test.table, "pagel": test.pagel_table, "changes": test.changes(), "rates": test.rates()}
    return {name: table.reset_index() for name, table in (tables | {"sensitivity": test.sensitivity()}).items()}


def _facts(test: Any, _: object) -> dict[str, Any]:
    return {name: getattr(test, name) for name in ("verdict", "log_bf", "log_bf_se", "pagel_p")}
