"""The cost of fitting a sample of trees."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Row, main
from numba.core.event import install_recorder

import phylocause as pc

N_TIPS, N_TREES = 100, 100


def uncertain(tree: pc.Tree, rng: np.random.Generator) -> pc.Tree:
    """The tree with noisy branch lengths, and with five pairs of neighbouring tips swapped."""
    labels = list(tree.labels)
    for place in rng.integers(tree.n_tips - 1, size=5):
        a, b = tree.tip_nodes[place : place + 2]
        labels[a], labels[b] = labels[b], labels[a]
    return pc.Tree(tree.parent, tree.length * rng.lognormal(0, 0.2, tree.n_nodes), labels).accept_root()


def sample(folder: Path) -> Iterator[Row]:
    rng, tree = np.random.default_rng(1), pc.simulate.yule(N_TIPS, seed=1)
    one = pc.simulate.traits(tree, "x -> y", {"x -> y": 0.5}, process="lambda", pagel_lambda=0.7, seed=1)
    pc.Model("x -> y", one).fit(seed=1).save(folder / "one.nc")
    study, marks = pc.Study([uncertain(tree, rng) for _ in range(N_TREES)], one.traits), [time.process_time()]
    with install_recorder("numba:compile") as compiled:
        fit = pc.Model("x -> y", study).fit(seed=1, cores=1)
        fit.effects(), fit.events()
        marks.append(time.process_time())
        fit.save(folder / "all.nc")
        marks.append(time.process_time())
    fitting, saving = np.diff(marks)
    yield (
        f"{N_TREES} trees of {N_TIPS} tips, after one tree has been fitted",
        f"{len(compiled.buffer) // 2} compilations; CPU seconds: {fitting:.0f} for the fit and its tables, "
        f"{saving:.0f} to save {(folder / 'all.nc').stat().st_size / 1e6:.0f} MB",
        "",
        "none, and every tree converges",
        fit.converged and not compiled.buffer,
    )


def workers(_: Path) -> Iterator[Row]:
    """Wall time on a Dask cluster on this machine, whose workers have loaded the samplers."""
    from distributed import LocalCluster

    rng, tree, seconds = np.random.default_rng(2), pc.simulate.yule(N_TIPS, seed=2), []
    traits = pc.simulate.traits(tree, "x -> y", {"x -> y": 0.5}, process="lambda", pagel_lambda=0.7, seed=2).traits
    study = pc.Study([uncertain(tree, rng) for _ in range(200)], traits)
    model, few = pc.Model("x -> y", study), pc.Model("x -> y", study.on_trees(range(12)))
    for count in (1, 2):
        cluster = LocalCluster(n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with cluster, pc.parallel(cluster.scheduler_address):
            few.fit(seed=1)
            start = time.perf_counter()
            model.fit(seed=1)
            seconds.append(time.perf_counter() - start)
    one, two = seconds
    yield (
        "200 trees on two workers",
        f"{two:.0f} s",
        f"one worker {one:.0f} s",
        f"{one / two:.2f}x, of 1.7x",
        one >= 1.7 * two,
    )


if __name__ == "__main__":
    sys.exit(main(__doc__, sample, workers))
