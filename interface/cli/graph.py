"""`phylocause graph`."""

import argparse
import dataclasses
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networkx as nx

from phylocause import graphs
from phylocause.cli.main import OK
from phylocause.cli.quoting import whole_graph
from phylocause.data.files import decode, read_bytes
from phylocause.graphs.causal.nodes import find_nodes, hidden_nodes
from phylocause.graphs.causal.separators import TooManyAnswers
from phylocause.graphs.causal.unrolling import FOUR_SPECIES
from phylocause.graphs.dags import dag, explicit_dag
from phylocause.graphs.errors import InputError

_FILE_NAME = re.compile(r"[^<>~;{\n]+\.(?:dot|gv|dag|dagitty|txt|nwk|newick|tre|tree|trees|nex|nexus)", re.IGNORECASE)
_MOST_SHOWN = 30


def run(arguments: argparse.Namespace) -> int:
    graph = _read_graph(arguments.graph)
    ends = _ends(arguments, graph)
    limit = {} if arguments.limit is None else {"limit": arguments.limit}
    notes: list[str] = []

    def listed(question: Callable[..., list[Any]], *about: Any, **options: Any) -> list[Any] | None:
        """One list that is too long does not cost the other answers."""
        try:
            return question(graph, *about, **options, **limit)
        except TooManyAnswers as error:
            notes.append(str(error))
            return None

    explicit, equivalents = explicit_dag(graph), graphs.equivalence_class(graph)
    result: dict[str, Any] = {
        "ok": True,
        "nodes": list(explicit),
        "latent": sorted(hidden_nodes(explicit)),
        "edges": list(explicit.edges),
        "independencies": _claims(listed(graphs.independencies)),
        "basis_set": _claims(graphs.basis_set(graph)),
        "equivalence_class": {name: getattr(equivalents, name) for name in ("size", "fixed", "reversible")},
    }
    if arguments.compare is not None:
        result["equivalent"] = graphs.are_equivalent(graph, _read_graph(arguments.compare))
    if ends:
        effect, given = arguments.effect or "total", arguments.given or []
        result |= {
            "advice": graphs.advice(graph, *ends, effect=effect, inherited=arguments.inherited),
            "adjustment_sets": listed(graphs.adjustment_sets, *ends, effect=effect),
            "given": given,
            "open_paths": listed(graphs.open_paths, *ends, given),
        }
    result |= {"notes": notes, "files": _write_files(arguments, graph)}
    print(json.dumps(result, indent=2, default=_plain) if arguments.json else _as_text(result))
    return OK


def _text_of(source: str) -> str:
    """A file's content where there is one, or where the name could only be a file's."""
    try:
        is_file = Path(source).expanduser().is_file()
    except (OSError, RuntimeError):  # too long for a path, or a formula that starts with a tilde
        is_file = False
    return decode(read_bytes(source), source) if is_file or _FILE_NAME.fullmatch(source) else source


def _read_graph(source: str) -> nx.DiGraph:
    return dag(_text_of(whole_graph(source)))


def _ends(arguments: argparse.Namespace, graph: nx.DiGraph) -> list[str]:
    """The exposure and the outcome, or nothing where no effect is asked about."""
    named = {}
    for role in ("exposure", "outcome"):
        given = getattr(arguments, role)
        named[role] = find_nodes(graph, given) if given else [node for node, mark in graph.nodes(data=role) if mark]
    if all(len(nodes) == 1 for nodes in named.values()):
        return [*named["exposure"], *named["outcome"]]
    needs_effect = [arguments.exposure, arguments.outcome, arguments.effect, arguments.given]
    if any(needs_effect) or any(named.values()) or (arguments.inherited and not arguments.unroll):
        role = next(role for role, nodes in named.items() if len(nodes) != 1)
        raise InputError(f"An effect has one {role}, and {len(named[role]) or 'none'} are named. Add --{role} TRAIT.")
    return []


def _write_files(arguments: argparse.Namespace, graph: nx.DiGraph) -> list[str]:
    paths = [path for path in (arguments.draw, arguments.write) if path]
    if (arguments.event and not arguments.unroll) or (arguments.unroll and not paths):
        raise InputError("--event needs --unroll, which needs --draw or --write. Add what is missing.")
    if not paths:
        return []
    from phylocause.files import replacing

    if arguments.unroll:
        tree = FOUR_SPECIES if arguments.unroll is True else _text_of(arguments.unroll)
        events = [[tip.strip() for tip in clade.split(",")] for clade in arguments.event or ()]
        graph = graphs.unroll(graph, tree, inherited=arguments.inherited, events=events)
    if arguments.draw:
        from matplotlib.figure import Figure

        from phylocause.plots.dags import dag_figure

        if (kind := Path(arguments.draw).suffix.lower()[1:]) not in ("png", "svg", "pdf"):
            raise InputError(f"Cannot draw to '{arguments.draw}'. End its name in .png, .svg or .pdf.")
        with replacing(arguments.draw) as scratch:
            dag_figure(graph, Figure).savefig(scratch, format=kind, dpi=150)
    if arguments.write:
        write = graphs.to_dot if Path(arguments.write).suffix.lower() in (".dot", ".gv") else graphs.to_dagitty
        with replacing(arguments.write) as scratch:
            scratch.write_text(write(graph), encoding="utf-8")
    return paths


def _claims(claims: list[Any] | None) -> list[dict[str, Any]] | None:
    return claims and [{"x": x, "y": y, "given": sorted(given)} for x, y, given in claims]


def _plain(value: Any) -> Any:
    if isinstance(value, graphs.OpenPath):
        return {name: getattr(value, name) for name in ("text", "nodes", "is_causal", "roles")}
    return sorted(value) if isinstance(value, frozenset) else dataclasses.asdict(value)


def _as_text(result: dict[str, Any]) -> str:
    def given(names: list[str]) -> str:
        return f" given {', '.join(names)}" if names else ""

    def section(title: str, entries: list[Any] | None, spell: Callable[[Any], str]) -> list[str]:
        if not entries:
            return [] if entries is None else [f"{title}: none"]
        more = [f"  and {len(entries) - _MOST_SHOWN:,} more, which --json lists"] * (len(entries) > _MOST_SHOWN)
        return [f"{title}:", *(f"  {spell(entry)}" for entry in entries[:_MOST_SHOWN]), *more]

    def claim(entry: dict[str, Any]) -> str:
        return f"{entry['x']} and {entry['y']}{given(entry['given'])}"

    lines = []
    if "advice" in result:
        lines += [str(result["advice"]), ""]
        lines += section(
            "Adjustment sets", result["adjustment_sets"], lambda names: ", ".join(sorted(names)) or "(empty)"
        )
        lines += section(f"Open paths{given(result['given'])}", result["open_paths"], str)
    lines += section("Independencies", result["independencies"], claim)
    lines += section("Basis set", result["basis_set"], claim)
    lines.append(f"Markov-equivalent graphs, counting this one: {result['equivalence_class']['size']:,}")
    lines += section("Arrows that some of them reverse", result["equivalence_class"]["reversible"], " -> ".join)
    if "equivalent" in result:
        lines.append(f"The two graphs are {'' if result['equivalent'] else 'not '}Markov equivalent.")
    return "\n".join([*lines, *(f"Note: {note}" for note in result["notes"]), *map("Wrote {}".format, result["files"])])
