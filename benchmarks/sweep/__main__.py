"""Time every public function and command, at a usual size and ten times that, and print the tables of docs/speed.md.

Exits with 1 if a function has no job, if a job fails, or if a peer is faster.
"""

import argparse
import inspect
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from jobs import SECTIONS

import phylocause as pc

HERE = Path(__file__).parent
# Each file, and the words by which a peer's call shows that it needs it.
PEER_FILES = {
    "tree_file": r"\btree\b",
    "table_file": r"\btree\b",
    "regimes_file": "simmap'",
    "graph_file": "graph",
    "classes_file": "classes",
    "nexus_file": "nex'|cells",
}
HEAD = "| Call | Size | First | Again | Tenfold | Memory, GB | Peer |\n" + "| --- " * 7 + "|"


def untimed():
    calls = " ".join(job.call for jobs in SECTIONS.values() for job in jobs)
    modules = {"pc": pc, "pc.graphs": pc.graphs, "pc.shapes": pc.shapes, "pc.simulate": pc.simulate}
    names = [
        f"{prefix}.{name}"
        for prefix, module in modules.items()
        for name in module.__all__
        if inspect.isfunction(getattr(module, name))
    ]
    return [name for name in names if f"{name}(" not in calls and name != "pc.parallel"]  # trees.py times that


def output(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def apart(*words):
    """A process starts with its parent's peak of memory, so this one loads nothing heavy."""
    return json.loads(output(sys.executable, HERE / "measure.py", *words))


def command_cost(call, size, folder):
    names = re.findall(r"{(\w+)}", call)
    _, name, *words = shlex.split(call.format_map(dict(zip(names, apart("write", folder, size, *names), strict=True))))
    if name not in ("check", "graph"):
        words += ["--seed", "1", "--cores", "1", "--out", folder / "results"]
    command = [Path(sys.executable).with_name("phylocause"), name, *words]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def fastest_peer(job, size, folder):
    apart("write", folder, size, *(name for name, words in PEER_FILES.items() if re.search(words, job.peers[0])))
    rscript = os.environ.get("RSCRIPT", "Rscript")
    return min((float(output(rscript, HERE / "peer.R", folder, size, call)), call) for call in job.peers)


def duration(seconds):
    value, unit = (seconds, "s") if seconds >= 0.995 else (1000 * seconds, "ms")
    return f"{float(f'{value:.2g}'):g} {unit}"


def ratio(value):
    return f"{float(f'{value:.2g}'):,g}\N{MULTIPLICATION SIGN}"


def row(job, folder, with_peers):
    """Its cells, and whether no peer is faster."""
    if is_command := job.call.startswith("phylocause"):
        costs = [command_cost(job.call, size, folder) for size in (job.size, 10 * job.size)]
    else:
        costs = apart("time", folder, job.size, job.call)
    (first, _), (again, memory), *rest = costs[:1] * is_command + costs
    shown = re.sub(r",? ?(seed|cores)=1| \{\w+_file\}", "", job.call)
    cells = [f"`{shown}`", f"{job.size:,}" if job.size else "", duration(first), "" if is_command else duration(again)]
    if not rest:
        return [*cells, "", f"{memory:.2f}", ""], True
    [(large, large_memory)] = rest
    cells += [f"{duration(large)} ({ratio(large / again)})", f"{memory:.2f}, {large_memory:.2f}"]
    if not job.peers or not with_peers:
        return [*cells, ""], True
    (usual, _), (slower, call) = (fastest_peer(job, size, folder) for size in (job.size, 10 * job.size))
    leads = usual / again, slower / large
    return [*cells, f"{re.search(r'(\w+)::', call)[1]}: {', '.join(map(ratio, leads))}"], min(leads) >= 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the calls or sections to time")
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    given, faults = parser.parse_args(), []
    for title, jobs in SECTIONS.items():
        if chosen := [job for job in jobs if re.search(given.only, f"{job.call} {title}")]:
            print(f"\n## {title}\n\n{HEAD}", flush=True)
        for job in chosen:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    cells, is_ahead = row(job, Path(folder), given.peers)
                except subprocess.CalledProcessError as error:
                    faults.append(f"{job.call} failed: {error.stderr}")
                    continue
            print(f"| {' | '.join(cells)} |", flush=True)
            faults += [f"{job.call} is behind its peer"] * (not is_ahead)
    faults += [f"{name} has no job" for name in untimed()]
    print(*faults, sep="\n", file=sys.stderr)
    return bool(faults)


sys.exit(main())
