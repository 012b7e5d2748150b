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
        marks.append(time.process_time())
        fit.effects(), fit.events()
        marks.append(time.process_time())
        fit.save(folder / "all.nc")
        marks.append(time.process_time())
    fitting, tables, saving = np.diff(marks)
    yield (
        f"{N_TREES} trees of {N_TIPS} tips, after one tree has been fitted",
        f"{len(compiled.buffer) // 2} compilations; CPU seconds: {fitting:.0f} to fit, {tables:.0f} for effects and "
        f"events, {saving:.0f} to save {(folder / 'all.nc').stat().st_size / 1e6:.0f} MB",
        "",
        "none, and every tree converges",
        fit.converged and not compiled.buffer,
    )


if __name__ == "__main__":
    sys.exit(main(__doc__, sample))
