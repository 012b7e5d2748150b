"""Binary and count outcomes beside MCMCglmm, in one run. Exits with 1 if a target is missed."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from harness import Row, main, peer, write
from speed import typical_study

import phylocause as pc

TARGET = 5


def our_rate(study: pc.Study, family: str, *, events: bool) -> float:
    """The least bulk ESS over the CPU time of the whole call."""
    start = time.process_time()
    fit = pc.Model("x -> y", study, family={"y": family}, events=events).fit(seed=1, cores=1)
    seconds = time.process_time() - start
    return fit.parameters()["ess_bulk"].min() / seconds


def _rows(folder: Path, family: str, theirs_is: str) -> Iterator[Row]:
    for n_tips, iterations in ((100, 30_000), (1_000, 10_000)):
        rates = []
        for seed in range(3):
            study, rng = typical_study(n_tips, seed), np.random.default_rng(seed)
            y = study.traits["y"] - study.traits["y"].mean()
            y = rng.poisson(np.exp(1 + y)) if family == "count" else (y + rng.normal(0, 0.8, n_tips) > 0) * 1
            study = pc.Study(study.tree, study.traits.assign(y=y))
            write(study, folder)
            seconds = float(peer(theirs_is, folder, iterations))
            least = min(array_stats.ess(draws[None]) for draws in pd.read_csv(folder / "draws.csv").to_numpy().T)
            if n_tips == 100 and not seed:  # loads the kernels
                our_rate(study, family, events=True)
            rates.append((least / seconds, *(our_rate(study, family, events=events) for events in (False, True))))
        theirs, ours, with_events = np.exp(np.log(rates).mean(axis=0))
        yield (
            f"ESS/s, {family}, {n_tips:,} tips",
            f"{ours:,.0f} ({with_events:,.0f} with events)",
            f"MCMCglmm {theirs:,.1f}",
            f"{ours / theirs:.1f}x, of {TARGET}x ({with_events / theirs:.1f}x)",
            ours >= TARGET * theirs,
        )


def binary(folder: Path) -> Iterator[Row]:
    return _rows(folder, "binary", "threshold")


def count(folder: Path) -> Iterator[Row]:
    return _rows(folder, "count", "poisson")


if __name__ == "__main__":
    sys.exit(main(__doc__, binary, count))
