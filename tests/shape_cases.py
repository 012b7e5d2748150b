"""The morphometric reference cases, and small invented shapes."""

import functools
import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import special_ortho_group

import phylocause as pc
from support import REFERENCE

FOLDER = REFERENCE.parent / "morphometrics"
needs_reference = pytest.mark.skipif(not FOLDER.is_dir(), reason="the reference data are not here")


def expected(case, file="expected.json"):
    return json.loads((FOLDER / case / file).read_text())


@functools.cache
def aligned(case):
    return pc.procrustes(pc.read_landmarks(FOLDER / case / "landmarks.csv"))


@functools.cache
def apes():
    return pc.procrustes(pc.shapes.example_landmarks())


def assert_close(found, wanted, tolerance=1e-6):
    """To a share of the largest entry."""
    wanted = np.asarray(wanted, float)
    np.testing.assert_allclose(np.asarray(found, float), wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


def scattered(points, rng, *, rescale=True):
    """Each specimen rotated, moved and rescaled."""
    n, _, k = points.shape
    turns = special_ortho_group.rvs(k, n, random_state=rng).reshape(n, k, k)
    return points @ turns * (rng.uniform(0.1, 10, (n, 1, 1)) if rescale else 1) + rng.normal(0, 50, (n, 1, k))


def invented(n=20, p=7, k=3, seed=0, noise=0.03):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(p, k)) + noise * rng.normal(size=(n, p, k))


def labelled(points, **columns):
    index = pd.Index([f"s{row}" for row in range(len(points))], name="specimen")
    return pc.shapes.Landmarks(coordinates=points, table=pd.DataFrame(columns, index))


HOSTILE = ["<script>$a", "=1+1", "c$"]
FEW = {"permutations": 19, "seed": 1}


def skulls():
    points = invented(18, 5) * np.linspace(1, 2, 18)[:, None, None]
    points[5, 1] = np.nan
    return pc.procrustes(labelled(points, group=[None, *(HOSTILE * 6)[1:]]), sliders=[[1, 2, 3]], slide="procrustes")


def species():
    return pc.shapes.simulate(pc.simulate.yule(12, seed=1), effect=1, seed=1)


ANALYSES = {
    "overview": lambda: pc.shapes.overview(skulls(), "group"),
    "regression": lambda: pc.shapes.regression(skulls(), "group + size", **FEW),
    "linearity": lambda: pc.shapes.linearity(skulls(), **FEW),
    "mancova": lambda: pc.shapes.mancova(skulls(), "group", **FEW),
    "manova": lambda: pc.shapes.manova(skulls(), "group", **FEW),
    "cva": lambda: pc.shapes.cva(skulls(), "group"),
    "allometry": lambda: pc.shapes.allometry(skulls(), "group", seed=1),
    "classify": lambda: pc.shapes.classify(skulls(), "group", panel="lda_2", seed=1),
    "novelty": lambda: pc.shapes.novelty(skulls(), "group", seed=1),
    "trial": lambda: pc.shapes.novelty_trial(skulls(), "group", detectors="one_class_svm", seed=1),
    "stress": lambda: pc.shapes.stress(skulls(), "group", panel="lda_2", seed=1),
    "select": lambda: pc.shapes.select_landmarks(
        skulls(), "group", classifier="lda_2", population=2, generations=2, seed=1
    ),
    "kmult": lambda: pc.shapes.kmult(species(), **FEW),
    "pgls": lambda: pc.shapes.pgls(species(), "x", **FEW),
    "fit": lambda: pc.Model("x -> shape", species()).fit(seed=1, chains=2),
}
