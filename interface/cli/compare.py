"""`phylocause compare`."""

import argparse
import re
from functools import partial
from typing import Any

import networkx as nx

from phylocause.cli.inputs import model_options, read_study, sampling_options
from phylocause.cli.outputs import finish, records, results_folder, wrapped
from phylocause.comparing.compare import build_models, compare
from phylocause.data.files import decode, read_bytes
from phylocause.files import replacing, write_csv
from phylocause.graphs.dags import dag
from phylocause.graphs.errors import InputError


def run(arguments: argparse.Namespace) -> int:
    study, path = read_study(arguments)
    if not path or not (arguments.graph or arguments.tree):
        raise InputError("Give a file of named graphs, with lines such as 'direct: x -> y'.")
    models = build_models(read_graphs(path), study, partial(model_options, arguments, study), pad=not arguments.outcome)
    options = {name: getattr(arguments, name) for name in ("method", "outcome", "max_refits")}
    folder = results_folder(arguments)
    # Claimed before sampling, so that a folder that cannot be written costs no time.
    with replacing(folder / "report.html") as scratch:
        scratch.touch()
        result = compare(models, **options, **sampling_options(arguments))
        result.report(scratch)

    tables, classical = {"comparison": result, "effects": result.effects()}, result.classical()
    tables |= {"path_analysis": classical.table} if classical else {}
    tables |= {"pointwise": result.pointwise()} if arguments.method != "evidence" else {}
    for name, table in tables.items():
        write_csv(table.reset_index(), folder / f"{name}.csv")
    facts: dict[str, Any] = {name: records(own.reset_index()) for name, own in tables.items() if name != "pointwise"}
    facts |= {"method": arguments.method, "report": str(folder / "report.html")}
    facts["fit"] = str(result.save(folder / "fit.nc"))
    shown, summary = result.filter(["elpd", "log_evidence", "elpd_diff", "log_bf", "dse", "weight"]), result.summary()
    if classical:
        shown = shown.join(classical.table[["C", "p_value", "CICc"]])
    text = shown.to_string(float_format="{:.2f}".format, index_names=False)
    text += f"\n\n{wrapped(summary)}\n\nReport: {facts['report']}"
    return finish(
        arguments, text, facts, summary=summary, problems=result.problems, notes=result.notes, seed=result.seed
    )


def read_graphs(path: str) -> dict[str, nx.DiGraph]:
    """Lines of `name: graph`. An indented line goes on with the graph above it, and # starts a line of comment."""
    texts: dict[str, str] = {}
    for number, line in enumerate(decode(read_bytes(path), path).splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if texts and (line[0].isspace() or line.strip() == "}"):
            texts[next(reversed(texts))] += f"\n{line}"
        elif not (found := re.fullmatch(r"\s*+([^:]*[^:\s])\s*:(.*)", line)) or re.search("~|->|<-", found[1]):
            raise InputError(f"Line {number} of '{path}' has no name. Write it as 'direct: x -> y'.")
        elif found[1] in texts:
            raise InputError(f"Two graphs in '{path}' are named '{found[1]}'. Rename one.")
        else:
            texts[found[1]] = found[2]
    graphs = {}
    for name, text in texts.items():
        try:
            graphs[name] = dag(text.strip())
        except InputError as error:
            raise InputError(f"In '{name}': {error}") from None
    return graphs
