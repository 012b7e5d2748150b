"""Running the peers and our own commands, and printing a table of targets."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import phylocause as pc

type Row = tuple[str, str, str, str, bool]  # job, ours, the peer's, target, whether it is met


def write(study: pc.Study, folder: Path) -> list[str]:
    study.tree.write(folder / "tree.nwk")
    study.traits.to_csv(folder / "traits.csv")
    return [str(folder / "tree.nwk"), str(folder / "traits.csv")]


def peer(job: str, folder: Path, *extra: object) -> str:
    command = [os.environ.get("RSCRIPT", "Rscript"), Path(__file__).with_name("peers.R"), job, folder, *map(str, extra)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def cpu_seconds(job: Callable[[], object]) -> float:
    """The mean over at least half a second."""
    job()
    start, runs = time.process_time(), 0
    while time.process_time() - start < 0.5:
        job()
        runs += 1
    return (time.process_time() - start) / runs


def run(*command: object) -> tuple[float, float]:
    """A command's wall seconds and peak gigabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main(description: str | None, *jobs: Callable[[Path], Iterator[Row]]) -> int:
    groups = {group.__name__: group for group in jobs}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(groups)}; all by default")
    print("| Job | phylocause | Peer | Target | |\n" + "| --- " * 5 + "|")
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        for name in parser.parse_args().groups or groups:
            for *cells, is_met in groups[name](Path(folder)):
                print(f"| {' | '.join(cells)} | {'met' if is_met else 'MISSED'} |", flush=True)
                missed += not is_met
    return int(missed > 0)
