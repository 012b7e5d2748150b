"""Time every public function and command, at a usual size and ten times that, and print the tables of docs/speed.md.

Exits with 1 if a function has no job, if a job fails, or if a peer is faster.
"""

import argparse
import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from inputs import Inputs
from jobs import SECTIONS

import phylocause as pc

HERE = Path(__file__).parent
HEAD = "| Call | Size | First | Again | Ten times the size | Memory, GB | Peer's time over ours |\n" + "| --- " * 7 + "|"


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
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def fastest_peer(job, size, folder):
    inputs = Inputs(size, folder)
    for name, words in {"regimes": "simmap'", "classes": "classes", "nexus": "nex'|cells", "graph": "graph"}.items():
        if re.search(words, " ".join(job.peers)):
            getattr(inputs, f"{name}_file")
    if re.search("tree", " ".join(job.peers)):
        _ = inputs.tree_file, inputs.table_file
    rscript = os.environ.get("RSCRIPT", "Rscript")
    return min((float(output(rscript, HERE / "peer.R", folder, size, call)), call) for call in job.peers)


def duration(seconds):
    value, unit = (seconds, "s") if seconds >= 0.995 else (1000 * seconds, "ms")
    return f"{float(f'{value:.2g}'):g} {unit}"


def ratio(value):
    return f"{float(f'{value:.2g}'):,g}\N{MULTIPLICATION SIGN}"


def row(job, folder):
    """Its cells, and whether no peer is faster."""
    own = json.loads(output(sys.executable, HERE / "measure.py", job.call, job.size, folder))
    shown = re.sub(r",? ?(seed|cores)=1| \{\w+_file\}", "", job.call)
    cells = [f"`{shown}`", f"{job.size:,}" if job.size else "", duration(own["first"])]
    cells.append("" if job.call.startswith("phylocause") else duration(own["again"]))
    if not job.size:
        return [*cells, "", f"{own['memory']:.2f}", ""], True
    cells.append(f"{duration(own['large'])} ({ratio(own['large'] / own['again'])})")
    cells.append(f"{own['memory']:.2f}, {own['large_memory']:.2f}")
    if not job.peers:
        return [*cells, ""], True
    (usual, _), (large, call) = (fastest_peer(job, size, folder) for size in (job.size, 10 * job.size))
    leads = usual / own["again"], large / own["large"]
    return [*cells, f"{re.search(r'\w+::[\w.]+', call)[0]}: {', '.join(map(ratio, leads))}"], min(leads) >= 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the calls or sections to time")
    only, faults = parser.parse_args().only, [f"{name} has no job" for name in untimed()]
    for title, jobs in SECTIONS.items():
        if chosen := [job for job in jobs if re.search(only, f"{job.call} {title}")]:
            print(f"\n## {title}\n\n{HEAD}", flush=True)
        for job in chosen:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    cells, is_ahead = row(job, Path(folder))
                except subprocess.CalledProcessError:
                    faults.append(f"{job.call} failed")
                    continue
            print(f"| {' | '.join(cells)} |", flush=True)
            faults += [f"{job.call} is behind its peer"] * (not is_ahead)
    print(*faults, sep="\n", file=sys.stderr)
    return bool(faults)


sys.exit(main())
