"""Character matrices: distances beside R's cluster::daisy, and the pipeline and its test on a large matrix.

That is Livezey & Zusi's birds where the reference data are here, and otherwise a simulated matrix of their size.
"""

import os
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, cpu_seconds, main

import phylocause as pc

BIRDS = Path(__file__).parents[2] / "shared" / "reference" / "characters" / "livezey_zusi" / "raw.csv.gz"
OPTIONS = {"taxon_limit": 0.25, "character_limit": 0.25, "entropy_limit": 0.25, "relevance": 0.95, "k": 70, "seed": 1}


def simulated(n_taxa: int, n_characters: int, missing: float = 0.2) -> pc.CharacterMatrix:
    return pc.simulate.characters(pc.simulate.yule(n_taxa, seed=1), n_characters, states=4, missing=missing, seed=1)


def large_file(folder: Path) -> Path:
    if BIRDS.exists():
        return BIRDS
    simulated(188, 2954, missing=0.02).to_frame().to_csv(folder / "large.csv")
    return folder / "large.csv"


def distances(folder: Path) -> Iterator[Row]:
    for size in ((20, 100), (188, 2954), (1000, 1000)):
        matrix = simulated(*size)
        matrix.to_frame().to_csv(folder / "matrix.csv")
        command = [os.environ.get("RSCRIPT", "Rscript"), Path(__file__).with_name("daisy.R"), folder]
        theirs = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        is_same = np.allclose(pc.character_distances(matrix), pd.read_csv(folder / "distances.csv", index_col=0))
        ours = cpu_seconds(partial(pc.character_distances, matrix))
        times = f"{1000 * ours:.3g} ms", f"{1000 * theirs:,.1f} ms"
        yield "Distances, {:,} by {:,}".format(*size), *times, "twice as fast, and equal", is_same and 2 * ours < theirs


def pipeline(folder: Path) -> Iterator[Row]:
    def everything(path: Path) -> object:
        own = pc.cluster_taxa(path, **OPTIONS)
        return own.removed, own.table(), own.taxa(), own.mds(), own.stress(), own.hopkins, own.correlations(cores=1)

    seconds = cpu_seconds(partial(everything, large_file(folder)))
    yield "The classical pipeline, from the file", f"{seconds:.2f} s", "", "2 s", seconds < 2


def null(folder: Path) -> Iterator[Row]:
    """CPU seconds in one process, which bound the time on two cores."""
    clusters = pc.cluster_taxa(large_file(folder), **OPTIONS)
    pc.cluster_taxa(simulated(20, 100)).test(simulations=19)
    start = time.process_time()
    clusters.test(simulations=1000, cores=1)
    seconds = time.process_time() - start
    yield "1,000 simulations, with the tree's estimation", f"{seconds:.0f} s", "", "60 s", seconds < 60


if __name__ == "__main__":
    warnings.simplefilter("ignore", pc.InputWarning)
    sys.exit(main(__doc__, distances, pipeline, null))
