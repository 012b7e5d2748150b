"""The speed of the Markov models beside castor and phytools, in one run. Exits with 1 if a target is missed."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, cpu_seconds, main, peer, run, write

import phylocause as pc

SIZES = (100, 1_000, 10_000)
COMMAND = Path(sys.executable).parent / "phylocause"


def four_states(n_tips: int, seed: int, folder: Path) -> tuple[pc.Study, pd.DataFrame]:
    """Pagel's eight rates, each within a factor of two of 0.5, on a Yule tree of height 1."""
    rng = np.random.default_rng([n_tips, seed])
    rates = np.array([[0, 1, 1, 0], [1, 0, 0, 1], [1, 0, 0, 1], [0, 1, 1, 0]]) * 2 ** rng.uniform(-2, 0, (4, 4))
    frame = pd.DataFrame(rates - np.diag(rates.sum(axis=1)))
    study = pc.simulate.markov(pc.simulate.yule(n_tips, seed=rng), frame, trait="state", seed=rng)
    write(study, folder)
    frame.to_csv(folder / "rates.csv")
    return study, frame


def likelihood(folder: Path) -> Iterator[Row]:
    for n_tips in SIZES:
        study, rates = four_states(n_tips, 0, folder)
        theirs, value = map(float, peer("mk_likelihood", folder).split())
        if not np.isclose(value, pc.mk_loglik(study, "state", rates), rtol=1e-4):
            raise RuntimeError("castor computed another likelihood")
        ours = cpu_seconds(lambda: pc.mk_loglik(study, "state", rates))  # noqa: B023
        cells = f"{ours * 1e6:,.0f} µs ({theirs / ours:.1f}x)", f"{theirs * 1e6:,.0f} µs"
        yield f"pc.mk_loglik, {n_tips:,} tips", *cells, "5x", theirs >= 5 * ours


def fitting(folder: Path) -> Iterator[Row]:
    for n_tips in SIZES:
        times, gains = [], []
        for seed in range(5):
            study, rates = four_states(n_tips, seed, folder)
            theirs = float(peer("mk_fit", folder))
            value = pc.mk_loglik(study, "state", pd.DataFrame(pd.read_csv(folder / "fitted.csv").to_numpy()))
            drawn = (rates > 0) * np.arange(1, 17).reshape(4, 4)
            # A new study each time, so that reading the tree is timed too.
            fresh = iter([study.subset() for _ in range(400 if n_tips == 100 else 40)])
            times.append((cpu_seconds(lambda: pc.mk_ml(next(fresh), "state", rates=drawn)), theirs))  # noqa: B023
            gains.append(pc.mk_ml(study, "state", rates=drawn).log_lik - value)
        ours, theirs = np.exp(np.log(times).mean(axis=0))
        cell = f"{ours * 1e3:,.0f} ms ({theirs / ours:.1f}x); higher by {min(gains):z.2f} to {max(gains):z.2f}"
        yield f"pc.mk_ml, 8 rates, {n_tips:,} tips", cell, f"{theirs * 1e3:,.0f} ms", "2x", theirs >= 2 * ours


def correlation(folder: Path) -> Iterator[Row]:
    def whole(study: pc.Study) -> float:
        start = time.process_time()
        test = pc.correlation_test(study, "x", "y", seed=1, cores=1)
        _ = test.verdict, test.table, test.changes(), test.events()
        return time.process_time() - start

    whole(pc.simulate.darwin(30, seed=0))
    times = []
    for seed, make in enumerate([pc.simulate.correlated, pc.simulate.darwin, pc.simulate.burst]):
        write(study := make(100, seed=seed), folder)
        times.append((whole(study), float(peer("pagel", folder))))
    ours, theirs = np.exp(np.log(times).mean(axis=0))
    yield (
        "The whole test, 100 tips",
        f"{ours:.2f} s ({theirs / ours:.0f}x)",
        f"{theirs:.1f} s",
        "10x",
        theirs >= 10 * ours,
    )


def command(folder: Path) -> Iterator[Row]:
    for n_tips in SIZES:
        files = write(pc.simulate.correlated(n_tips, changes=n_tips / 5, seed=1), folder)
        seconds, memory = run(COMMAND, "correlate", *files, "x", "y", "--seed", 1, "--out", folder / "out")
        yield f"phylocause correlate, {n_tips:,} tips", f"{seconds:.0f} s, {memory:.2f} GB", "", "", True


if __name__ == "__main__":
    sys.exit(main(__doc__, likelihood, fitting, correlation, command))
