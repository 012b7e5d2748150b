"""Speed beside the peers, in one run. Exits with 1 if a target is missed.

Set RSCRIPT to an R that has ape, MCMCglmm and phylolm; `make bench` installs one.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from harness import Row, cpu_seconds, main, peer, run, write
from numba.core.event import install_recorder

import phylocause as pc
from phylocause.graphs.layout import lay_out
from phylocause.inference.gaussian.passes import smooth
from phylocause.models.contrasts import brownian

SIZES = (100, 1_000, 10_000)
COMMAND = Path(sys.executable).parent / "phylocause"


def typical_study(n_tips: int, seed: int) -> pc.Study:
    """A Yule tree of height 1, Brownian x, and y = 0.5 x + Brownian motion + noise of SD 0.6."""
    rng = np.random.default_rng([n_tips, seed])
    tree = pc.simulate.yule(n_tips, seed=rng)
    traits = pc.simulate.traits(tree, "x -> y", {"x -> y": 0.5}, seed=rng).traits
    return pc.Study(tree, traits.assign(y=traits["y"] + rng.normal(0, 0.6, n_tips)))


def our_rate(study: pc.Study, *, events: bool) -> float:
    """The least bulk ESS over the CPU time of the whole call: set-up, warm-up, both analyses and diagnostics."""
    start = time.process_time()
    fit = pc.Model("x -> y", study, events=events).fit(seed=1, cores=1)
    seconds = time.process_time() - start
    return fit.parameters()["ess_bulk"].min() / seconds


def sampling(folder: Path) -> Iterator[Row]:
    our_rate(typical_study(30, 0), events=True)
    for n_tips, iterations, targets in zip(SIZES, (20_000, 10_000, 4_000), ((15, 3), (40, 5), (40, 5)), strict=True):
        rates = []
        for seed in range(5 if n_tips == 100 else 3):
            study = typical_study(n_tips, seed)
            write(study, folder)
            seconds = float(peer("mcmcglmm", folder, iterations))
            least = min(array_stats.ess(draws[None]) for draws in pd.read_csv(folder / "draws.csv").to_numpy().T)
            rates.append((least / seconds, our_rate(study, events=False), our_rate(study, events=True)))
        theirs, *ours = np.exp(np.log(rates).mean(axis=0))
        for name, rate, target in zip(("without events", "with events"), ours, targets, strict=True):
            job = f"ESS/s {name}, {n_tips:,} tips"
            yield (
                job,
                f"{rate:,.0f}",
                f"MCMCglmm {theirs:,.1f}",
                f"{rate / theirs:.1f}x, of {target}x",
                rate >= target * theirs,
            )


def twice_as_fast(job: str, ours: float, name: str, theirs: float) -> Row:
    return (
        job,
        f"{ours * 1e3:.3g} ms",
        f"{name} {theirs * 1e3:.3g} ms",
        f"{theirs / ours:.1f}x, of 2x",
        theirs >= 2 * ours,
    )


def classical(folder: Path) -> Iterator[Row]:
    for n_tips in SIZES:
        study = typical_study(n_tips, 0)
        write(study, folder)
        layout = lay_out(study.tree)
        traits, _ = brownian(layout, study.traits["y"].to_numpy()[layout.order])
        ours = cpu_seconds(lambda layout=layout, traits=traits: smooth(layout.branches, traits, 0))
        yield twice_as_fast(
            f"A likelihood (ours with gradients), {n_tips:,} tips", ours, "phylolm", float(peer("likelihood", folder))
        )
        ours = cpu_seconds(lambda study=study: pc.pgls(study, "y ~ x"))
        yield twice_as_fast(f"ML regression with lambda, {n_tips:,} tips", ours, "phylolm", float(peer("pgls", folder)))
    pc.simulate.yule(100_000, seed=0).write(folder / "tree.nwk")
    ours = cpu_seconds(lambda: pc.read_trees(folder / "tree.nwk"))
    yield twice_as_fast("Reading Newick, 100,000 tips", ours, "ape", float(peer("read", folder)))


def latency(folder: Path) -> Iterator[Row]:
    def whole_fit(study: pc.Study) -> float:
        start = time.perf_counter()
        fit = pc.Model("x -> y", study).fit(seed=1)
        fit.effects(), fit.effects(events=False)
        return time.perf_counter() - start

    whole_fit(pc.simulate.worst_case(slope=2, seed=0))
    studies = [typical_study(100, seed) for seed in range(10, 15)]
    with install_recorder("numba:compile") as compiled:
        seconds = max(map(whole_fit, studies))
    ours = f"{seconds:.2f} s, {len(compiled.buffer) // 2} compilations"
    yield (
        "A second 100-tip study, with both `log_bf`s (worst of 5)",
        ours,
        "",
        "1 s, none",
        seconds <= 1 and not compiled.buffer,
    )

    fit = [COMMAND, "fit", *write(studies[0], folder), "x -> y", "--out", folder / "out"]
    times = [
        (run(*fit)[0], run(sys.executable, "-c", "import pymc, arviz")[0], run(COMMAND, "--help")[0]) for _ in range(4)
    ]
    ours, imports, helping = np.median(times[1:], axis=0)
    target = f"{ours / imports:.1f}x, of at most 3x"
    yield (
        "`phylocause fit`, 100 tips",
        f"{ours:.2f} s",
        f"`import pymc, arviz` {imports:.2f} s",
        target,
        ours <= 3 * imports,
    )
    yield "`phylocause --help`", f"{helping:.2f} s", "", "0.2 s", helping <= 0.2


def scale(folder: Path) -> Iterator[Row]:
    earlier = np.inf
    for n_tips in (10_000, 100_000):
        files = write(typical_study(n_tips, 0), folder)
        seconds, memory = run(COMMAND, "fit", *files, "x -> y", "--out", folder / "out", "--seed", 1)
        target = "2 GB" + (f"; {seconds / earlier:.1f}x the time, for 10x the tips" if earlier < np.inf else "")
        is_met = memory < 2 and seconds < 15 * earlier
        yield f"`phylocause fit`, {n_tips:,} tips", f"{seconds:.0f} s, {memory:.2f} GB", "", target, is_met
        earlier = seconds


if __name__ == "__main__":
    sys.exit(main(__doc__, sampling, classical, latency, scale))
