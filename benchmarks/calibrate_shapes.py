"""How often a shape's verdicts are wrong, and whether the intervals for angles cover."""

import dataclasses
import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from harness import main
from scipy.stats import binom

import phylocause as pc

RUNS, SPECIES = 40, 30
warnings.simplefilter("ignore")


def template(n_points):
    """Skulls in 3D whose variances fall off as steeply as real ones do."""
    rng = np.random.default_rng(0)
    changes = np.linalg.qr(rng.normal(size=(3 * n_points,) * 2))[0] * 0.045 / np.arange(1, 3 * n_points + 1) ** 0.75
    form = rng.normal(size=(n_points, 3))
    return pc.procrustes(
        form / np.linalg.norm(form) + (rng.normal(size=(400, 3 * n_points)) @ changes.T).reshape(400, -1, 3)
    )


def uneven(tree, rng):
    """The tree on which traits evolve when each branch has its own rate, with an SD of 0.5 in logs."""
    saved = tree.to_dict()
    return pc.Tree.from_dict(saved | {"length": (tree.length * rng.lognormal(0, 0.5, len(tree.length))).tolist()})


def verdicts(like):
    cases = {
        "no effect": {},
        "one jump of 5 in both": {"jump": 5},
        "uneven rates": {},
        "an effect of 0.5": {"effect": 0.5},
    }
    for case, options in cases.items():
        counts, ordinary = Counter(), 0
        for seed in range(RUNS):
            tree = pc.simulate.yule(SPECIES, seed=seed)
            true = uneven(tree, np.random.default_rng(seed)) if case == "uneven rates" else tree
            study = pc.Study(tree, pc.shapes.simulate(true, like, seed=1000 + seed, **options).traits)
            fit = pc.Model("x -> shape", study).fit(seed=seed, draws=600, chains=2, cores=1, max_thinning=8)
            counts[fit.effects()["verdict"].item()] += 1
            ordinary += (
                pc.shapes.pgls(study, "x", permutations=199, bootstrap=0, seed=seed).table["p_permutation"].iloc[0]
                <= 0.05
            )
        is_real, judged = "effect" in options, RUNS - counts["unconverged"]
        is_met = (
            counts["replicated"] >= 0.8 * RUNS if is_real else counts["replicated"] <= binom.ppf(0.99, judged, 0.05)
        )
        found = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
        target = "80% replicated" if is_real else "5% replicated, within chance"
        yield f"{like.dimension} dimensions, {case}", found, f"PGLS: {ordinary} significant", target, is_met


def narrow(_):
    """Fewer dimensions than species."""
    return verdicts(pc.procrustes(pc.shapes.example_landmarks()))


def wide(_):
    return verdicts(template(22))


def angles(_):
    like, runs = template(22), 60
    pca = like.pca()
    x, codes = np.tile(np.linspace(-1, 1, 20), 2), np.repeat([0, 1], 20)
    table = pd.DataFrame({"x": x, "group": np.array(["a", "b"])[codes]}, like.table.index[:40])
    for angle in (0, 20, 45):
        covered, separate, naive = 0, 0, []
        for seed in range(runs):
            rng, sds = np.random.default_rng(seed), np.sqrt(pca.variances)
            a, b = np.linalg.qr((rng.normal(size=(2, len(sds))) * sds).T)[0].T
            slopes = 0.08 * np.array([a, np.cos(np.radians(angle)) * a + np.sin(np.radians(angle)) * b])
            scores = x[:, None] * slopes[codes] + rng.normal(size=(40, len(sds))) * sds
            points = pca.mean + np.tensordot(scores, pca.components, 1)
            shapes = pc.procrustes(dataclasses.replace(like.raw, coordinates=points, table=table))
            fit = pc.shapes.allometry(shapes, "group", "x", seed=seed, draws=500, chains=2)
            covered += fit.angles["low"].item() <= angle <= fit.angles["high"].item()
            separate += fit.weights["separate"] > 0.9
            naive.append(
                (
                    fit.angles["mean"].item(),
                    pc.shapes.mancova(shapes, "group", "x", permutations=0, bootstrap=0).angles.iloc[0, 1],
                )
            )
        ours, theirs = np.mean(naive, axis=0)
        if angle:
            found, target, is_met = (
                f"{covered} of {runs} cover",
                "95%, within chance",
                covered >= binom.ppf(0.01, runs, 0.95),
            )
        else:
            found, target, is_met = (
                f"{separate} of {runs} favour separate slopes",
                "5% at most",
                separate <= 0.05 * runs,
            )
        yield f"An angle of {angle}", f"{found}; mean {ours:.0f}", f"least squares: mean {theirs:.0f}", target, is_met


if __name__ == "__main__":
    sys.exit(main(__doc__, narrow, wide, angles))
