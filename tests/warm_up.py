"""Compile the kernels once, half in each of two processes, so that the test workers do not both compile them all."""

import warnings
from concurrent.futures import ProcessPoolExecutor

import phylocause as pc


def study():
    warnings.simplefilter("ignore")
    made = pc.simulate.worst_case(seed=1)
    return pc.Study(made.tree, made.traits.assign(x=made.traits["x"].iloc[1:], z=made.traits["y"] > 0))


def causal():
    pc.Model("x -> y; x -> z", study(), process={"y": "heavy_tailed"}).fit(draws=20, seed=1).predict("y")


def others():
    pc.mixture_ou(study(), "y", ["z"], draws=20, seed=1).events()
    pc.correlation_test(pc.simulate.darwin(20, seed=1), "x", "y", draws=20, seed=1).summary()
    pc.mk(study(), "z", draws=20, seed=1).changes()
    pc.pgls(study(), "y ~ x")


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        for job in [pool.submit(causal), pool.submit(others)]:
            job.result()
