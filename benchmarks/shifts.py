"""Mixture OU: its speed, and how well it finds shifts beside PhylogeneticEM. Exits with 1 if a target is missed.

bayou is on no registry, so its rates are those recorded for bayou 2.3.2 on the same kind of machine.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from harness import Row, main, peer, run, write

import phylocause as pc
from phylocause.models.regimes.results.shifts import likely_shifts

LIZARDS = Path(__file__).parents[2] / "shared" / "reference" / "shifts" / "lizards"
BAYOU = {"lizards": 0.19, "turtles": 0.33}
ALPHA, N_SHIFTS = 3.0, 5


def shifted_study(
    n_tips: int, seed: int, n_shifts: int = N_SHIFTS, least_clade: int = 1
) -> tuple[pc.Study, set[frozenset[str]]]:
    """A Yule tree of height 1, a stationary variance of 1, and shifts anywhere along a branch to optima of SD 4."""
    rng = np.random.default_rng([n_tips, seed])
    tree = pc.simulate.yule(n_tips, seed=rng)
    is_large = np.diff(tree.tip_ranges, axis=0)[0] >= least_clade
    nodes = rng.choice(np.flatnonzero(is_large)[1:], n_shifts, replace=False).tolist()
    regimes = pc.RegimeMap.from_changes(tree, "root", {node: [(rng.random(), str(node))] for node in nodes})
    optimum = {regime: rng.normal(0, 4) for regime in regimes.regimes}
    study = pc.simulate.under_regimes(regimes, alpha=ALPHA, sigma2=2 * ALPHA, optimum=optimum, trait="y", seed=rng)
    return study, {frozenset(tree.tips_below(node)) for node in nodes}


def papers_priors(mean: float, sd: float, shifts: float, most: int) -> dict[str, object]:
    return {
        "alpha": pm.HalfCauchy.dist(0.1),
        "sigma2": pm.HalfCauchy.dist(0.1),
        "optimum": pm.Normal.dist(mean, sd),
        "n_events": pm.Truncated.dist(pm.Poisson.dist(shifts), upper=most),
        "weight": pm.Dirichlet.dist([0.8, 0.8]),
    }


def speed(_: Path) -> Iterator[Row]:
    jobs = {"turtles": (pc.example("turtles"), "log_length", {}, papers_priors(3.5, 1.5, 10, 50))}
    if LIZARDS.exists():
        study, escape = (
            pc.read(LIZARDS / "tree.nwk", LIZARDS / "traits.csv"),
            pc.read_regimes(LIZARDS / "escape.simmap"),
        )
        jobs["lizards"] = study, "FG.frac", {"escape": escape}, papers_priors(0.5, 0.25, 0.5, 10)
    for name, (study, trait, hypotheses, priors) in jobs.items():
        pc.mixture_ou(study, trait, hypotheses, priors=priors, seed=0, max_thinning=4, draws=2000)
        start = time.process_time()
        fit = pc.mixture_ou(study, trait, hypotheses, priors=priors, seed=1, cores=1)
        rate = fit.parameters()["ess_bulk"].min() / (time.process_time() - start)
        ratio = rate / BAYOU[name]
        yield (
            f"ESS/s, {name}",
            f"{rate:,.0f}",
            f"bayou {BAYOU[name]} (recorded)",
            f"{ratio:,.0f}x, of 1,000x",
            ratio >= 1000,
        )


def scale(folder: Path) -> Iterator[Row]:
    files = write(shifted_study(5000, 0, 20)[0], folder)
    script = "import sys, phylocause as pc; fit = pc.mixture_ou(pc.read(*sys.argv[1:]), 'y', {}, seed=1); fit.events()"
    seconds, memory = run(sys.executable, "-c", f"{script}; assert fit.converged", *files)
    yield (
        "A converged fit of 5,000 tips",
        f"{seconds:.0f} s, {memory:.2f} GB",
        "",
        "600 s, 2 GB",
        seconds < 600 and memory < 2,
    )


def found_by_peer(study: pc.Study, folder: Path, alpha: float) -> set[frozenset[str]]:
    write(study, folder)
    return {frozenset(line.split()) for line in peer("shifts", folder, alpha).splitlines() if line.strip()}


def our_fit(study: pc.Study) -> pc.RegimeFit:
    return pc.mixture_ou(study, "y", {}, seed=1, chains=2)


def accuracy(folder: Path) -> Iterator[Row]:
    yield from _accuracy(folder, "shifts on any branch", 1)
    yield from _accuracy(folder, "shifts above 5 tips or more", 5)


def _accuracy(folder: Path, title: str, least_clade: int) -> Iterator[Row]:
    counts = []
    for seed in range(20):
        study, true = shifted_study(200, seed, least_clade=least_clade)
        draws = our_fit(study)._record.draws
        ours = np.flatnonzero(draws.probability > 0.5), likely_shifts(draws, 0.5)
        calls = [{frozenset(draws.spec.layout.clade(node)) for node in nodes} for nodes in ours]
        counts.append([(len(called & true), len(called)) for called in (*calls, found_by_peer(study, folder, ALPHA))])
    right, called = np.sum(counts, axis=0).T
    for name, (*rates, theirs) in {"Precision": right / called, "Recall": right / (len(counts) * N_SHIFTS)}.items():
        for rule, rate in zip(("branches over 0.5", "likely shifts"), rates, strict=True):
            yield (
                f"{name} of {rule}, {title}",
                f"{rate:.0%}",
                f"PhylogeneticEM {theirs:.0%}",
                "no worse",
                rate >= theirs,
            )


def calibration(_: Path) -> Iterator[Row]:
    tables = []
    for seed in range(100, 180):
        study, true = shifted_study(200, seed)
        table = our_fit(study).events()
        tables.append(table.assign(is_true=[frozenset(clade) in true for clade in table["clade"]]))
    table = pd.concat(tables)
    for band, rows in table.groupby(pd.cut(table["probability"], [0, 0.02, 0.1, 0.5, 0.9, 1.001]), observed=True):
        said, seen = rows["probability"].mean(), rows["is_true"].mean()
        error = np.sqrt((rows["probability"] * (1 - rows["probability"])).sum()) / len(rows)
        job = f"{len(rows):,} branches of probability {band.left:g} to {min(band.right, 1):g}"
        yield (
            job,
            f"{seen:.1%} true",
            "",
            f"{said:.1%} \N{PLUS-MINUS SIGN} {3 * error:.1%}",
            abs(seen - said) <= 3 * error,
        )


if __name__ == "__main__":
    sys.exit(main(__doc__, speed, accuracy, calibration, scale))
