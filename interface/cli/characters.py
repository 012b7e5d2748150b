"""`phylocause characters`."""

import argparse
import itertools
import re
from pathlib import Path
from typing import Any

import networkx as nx
import pandas as pd

from phylocause.characters.clusters import Clusters, cluster_taxa
from phylocause.characters.page import network_page
from phylocause.cli.outputs import finish, records, results_folder, wrapped
from phylocause.data.characters.matrix import CharacterMatrix
from phylocause.data.characters.reading import read_characters
from phylocause.data.names import TipFinder
from phylocause.files import replacing, write_csv
from phylocause.graphs.errors import InputError
from phylocause.inference.settings import settings
from phylocause.models.characters.agreement import cluster_network, partition_agreement
from phylocause.report.page import write_report

_CLUSTERING = ("k", "max_k", "method", "on", "decimals", "taxon_limit", "character_limit", "entropy_limit", "relevance")


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _known(names: list[str], matrix: CharacterMatrix) -> list[str]:
    return list(filter(TipFinder(matrix.taxa).knows, names))


def _file_names(names: list[str]) -> list[str]:
    """Safe, and distinct whatever the file system's view of case."""
    safe = [re.sub(r"[^\w-]+", "_", name)[:80] for name in names]
    is_distinct = len({name.casefold() for name in safe}) == len(safe)
    return safe if is_distinct else [f"{number}_{name}" for number, name in enumerate(safe, 1)]


def run(arguments: argparse.Namespace) -> int:
    seed = settings(cores=arguments.cores, seed=arguments.seed).seed
    matrices = [read_characters(path, sheet=arguments.sheet, block=arguments.block) for path in arguments.matrices]
    for name in (*arguments.without, *arguments.place):
        if not any(_known([name], matrix) for matrix in matrices):
            matrices[0].find_taxa(name)
    if arguments.clade and not (arguments.place and arguments.tree):
        raise InputError("--clade sums a placement over part of a tree, so it needs --place and --tree.")
    results = {}
    for name, matrix in zip(_file_names([Path(path).stem for path in arguments.matrices]), matrices, strict=True):
        matrix = matrix.subset(without=_known(arguments.without, matrix))
        matrix = matrix.inapplicable_as_state() if arguments.inapplicable_as_state else matrix
        try:
            results[name] = cluster_taxa(matrix, seed=seed, **_given(arguments, *_CLUSTERING))
        except InputError as error:
            raise InputError(f"In '{matrix.source}': {error}") from None

    folder, is_single = results_folder(arguments), len(results) == 1
    found = {name: _analyse(own, arguments, folder if is_single else folder / name) for name, own in results.items()}
    facts = next(iter(found.values())) if is_single else {"matrices": found} | _across(results, folder)
    placements = [placement for own in found.values() for placement in own["placements"].values()]
    parts = [part for each in found.values() for part in (each, *each["placements"].values())]
    texts = [f"{wrapped(part['summary'])}\n\nReport: {part['report']}" for part in parts]
    return finish(
        arguments,
        "\n\n".join([*texts, *[f"Network: {facts['report']}"] * (not is_single)]),
        facts,
        summary="\n\n".join(own["summary"] for own in found.values()),
        problems=[problem for placement in placements for problem in placement["problems"]],
        notes=list(dict.fromkeys(note for own in found.values() for note in own["notes"])),
        seed=seed,
    )


def _write(tables: dict[str, Any], folder: Path) -> None:
    for name, given in tables.items():
        table = given.assign(taxa=given["taxa"].map("; ".join)) if name in ("clusters", "groups") else given
        write_csv(table.reset_index(allow_duplicates=True) if table.index.names[0] else table, folder / f"{name}.csv")


def _analyse(clusters: Clusters, arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    options, resamples = (
        _given(arguments, "estimate_lengths", "cores", "progress"),
        _given(arguments, "resamples", "cores"),
    )
    spans = (text.partition("=") for text in arguments.clade)
    clades = {name.strip(): [tip.strip() for tip in tips.split(",")] if tips else name for name, _, tips in spans}
    placing = _known(arguments.place, clusters._record.spec.matrix)
    placements = [clusters.place(taxon, arguments.tree, clades=clades, **options) for taxon in placing]
    test = clusters.test(arguments.tree, **options, **_given(arguments, "simulations"))
    taxa = clusters.taxa().join(clusters.stability(**resamples).table.drop(columns="cluster"))
    table = clusters.table()
    tables = {"clusters": table, "taxa": taxa, "test": test.table}
    tables |= {"distances": clusters.distances, "correlations": clusters.correlations(**resamples)}
    _write(tables | {"mds": clusters.mds(), "stress": clusters.stress(), "removed": clusters.removed}, folder)
    facts = {"summary": clusters.summary(), "k": clusters.k, "verdict": test.verdict, "p_value": test.p_value}
    facts |= {"hopkins": clusters.hopkins, "notes": clusters.notes}
    facts |= {name: records(own.reset_index()) for name, own in {"clusters": table, "taxa": taxa}.items()}
    facts |= {"report": str(clusters.report(folder / "report.html")), "fit": str(clusters.save(folder / "fit.nc"))}
    names = _file_names([placement.taxon for placement in placements])
    placed = {own.taxon: _placed(own, folder / f"place_{name}") for name, own in zip(names, placements, strict=True)}
    return facts | {"placements": placed}


def _placed(placement: Any, folder: Path) -> dict[str, Any]:
    branches, groups = placement.branches(), placement.groups()
    spelt = branches.assign(clade=branches["clade"].map(str))
    _write({"branches": spelt, "groups": groups, "evidence": placement.evidence()}, folder)
    return {
        "summary": placement.summary(),
        "converged": placement.converged,
        "problems": placement.problems,
        "branches": records(branches[branches["in_95"]].reset_index()),
        "groups": records(groups.reset_index()),
        "report": str(placement.report(folder / "report.html")),
        "fit": str(placement.save(folder / "fit.nc")),
    }


def _across(results: dict[str, Clusters], folder: Path) -> dict[str, Any]:
    graph, rows = cluster_network(results), []
    for first, second in itertools.combinations(results, 2):
        if len(_known(results[first].matrix.taxa, results[second].matrix)) > 1:
            own = partition_agreement(results[first], results[second])
            rows.append((first, second, own.n_taxa, own.matched, own.rand, own.adjusted_rand))
    agreement = pd.DataFrame(rows, columns=["first", "second", "taxa", "matched", "rand", "adjusted_rand"])
    write_csv(agreement, folder / "agreement.csv")
    with replacing(folder / "network.graphml") as scratch:
        nx.write_graphml(graph, scratch)
    report = write_report(network_page(results, graph, agreement), folder / "report.html")
    return {"agreement": records(agreement), "report": str(report)}
