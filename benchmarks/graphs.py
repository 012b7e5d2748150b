"""Questions of random graphs of 50 nodes. Exits with 1 if an answer, or a refusal, takes a second."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import networkx as nx
from harness import Row, cpu_seconds, main

from phylocause import InputError, graphs

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from random_dags import random_dag

QUESTIONS = {
    "independencies": lambda graph, x, y: graphs.independencies(graph),
    "basis_set": lambda graph, x, y: graphs.basis_set(graph),
    "adjustment_sets": graphs.adjustment_sets,
    "open_paths": graphs.open_paths,
    "equivalence_class": lambda graph, x, y: graphs.equivalence_class(graph).graphs(),
    "advice": graphs.advice,
}


def _seconds(question: str, n_edges: int) -> float:
    graph = random_dag(1, 50, n_edges, 0)
    *_, x, _, y = nx.dag_longest_path(graph)

    def ask() -> None:
        with contextlib.suppress(InputError):  # the list is longer than its limit
            QUESTIONS[question](graph, x, y)

    return cpu_seconds(ask)


def questions(_: Path) -> Iterator[Row]:
    for question in QUESTIONS:
        worst = max(_seconds(question, n_edges) for n_edges in (60, 150, 1225))
        yield question, f"{worst:.2f} s", "", "1 s", worst < 1


if __name__ == "__main__":
    sys.exit(main(__doc__, questions))
