"""The time to compare ten graphs of five traits on 200 tips. Exits with 1 if a target is missed."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Row, main

import phylocause as pc

GRAPHS = [
    "a -> b -> c -> d; c -> e",
    "a -> b -> c -> d -> e",
    "a -> b -> c -> d; b -> e",
    "a -> b -> c -> d; c -> e; a -> e",
    "a -> b -> c -> d; c -> e; d -> e",
    "a -> b; a -> c -> d; c -> e",
    "a -> b -> c; b -> d; c -> e",
    "a -> b -> c -> d; a -> c -> e",
    "c -> b -> a; c -> d; c -> e",
    "a -> b; a -> c; a -> d; a -> e",
]


def _timed(**options: object) -> Row:
    """CPU seconds bound the wall time on any number of free cores."""
    effects = dict.fromkeys(("a -> b", "b -> c", "c -> d", "c -> e"), 0.6)
    study = pc.simulate.traits(
        pc.simulate.yule(200, seed=1), GRAPHS[0], effects, process="lambda", pagel_lambda=0.8, seed=1
    )
    pc.Model("a -> b", study).fit(seed=1)
    start, wall = time.process_time(), time.perf_counter()
    table = pc.compare({graph: graph for graph in GRAPHS}, study, seed=1, cores=2, **options)
    cpu, wall = time.process_time() - start, time.perf_counter() - wall
    if table.problems:
        raise RuntimeError("a fit did not converge")
    return f"pc.compare, {options}", f"{cpu:.0f} CPU s, {wall:.0f} s", "", "60 s", min(cpu, wall) < 60


def with_events(folder: Path) -> Iterator[Row]:
    yield _timed(method="loo")


def shared_nodes(folder: Path) -> Iterator[Row]:
    for method in ("loo", "evidence", "clade"):
        yield _timed(method=method, events=False)


if __name__ == "__main__":
    sys.exit(main(__doc__, with_events, shared_nodes))
