"""`phylocause compare`."""

import argparse
import json
import re
from functools import partial
from pathlib import Path

import networkx as nx

from phylocause.cli.inputs import model_options, read_study
from phylocause.cli.main import NOT_CONVERGED, OK
from phylocause.cli.outputs import new_folder, records
from phylocause.comparing.compare import build_models, compare
from phylocause.data.files import decode, read_bytes
from phylocause.files import replacing, write_csv
from phylocause.graphs.dags import dag
from phylocause.graphs.errors import InputError
from phylocause.result import current_versions

_KEYWORDS = ("method", "outcome", "max_refits", "draws", "chains", "cores", "seed", "max_thinning", "progress")


def run(arguments: argparse.Namespace) -> int:
    study, path = read_study(arguments)
    if not path or not (arguments.graph or arguments.tree):
        raise InputError("Give a file of named graphs, with lines such as 'direct: x -> y'.")
    models = build_models(read_graphs(path), study, partial(model_options, arguments, study), pad=not arguments.outcome)
    folder = Path(arguments.out).expanduser() if arguments.out else new_folder()
    # Claimed before sampling, so that a folder that cannot be written costs no time.
    with replacing(folder / "report.html") as scratch:
        scratch.touch()
        result = compare(models, **{name: getattr(arguments, name) for name in _KEYWORDS})
        result.report(scratch)

    tables, classical = {"comparison": result, "effects": result.effects()}, result.classical()
    tables |= {"path_analysis": classical.table} if classical else {}
    tables |= {"pointwise": result.pointwise()} if arguments.method != "evidence" else {}
    for name, table in tables.items():
        write_csv(table.reset_index(), folder / f"{name}.csv")
    if arguments.json:
        facts = {"ok": not result.problems, "problems": result.problems, "summary": result.summary()}
        facts |= {name: records(table.reset_index()) for name, table in tables.items() if name != "pointwise"}
        facts |= {"method": arguments.method, "seed": result.seed, "versions": current_versions()}
        print(json.dumps(facts | {"report": str(folder / "report.html")}, indent=2))
    else:
        shown = result.filter(["elpd", "log_evidence", "elpd_diff", "log_bf", "dse", "weight"])
        if classical:
            shown = shown.join(classical.table[["C", "p_value", "CICc"]])
        table_text = shown.to_string(float_format="{:.2f}".format, index_names=False)
        print(table_text, result.summary(), f"Report: {folder / 'report.html'}", sep="\n\n")
    return NOT_CONVERGED if result.problems else OK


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
