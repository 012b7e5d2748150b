"""Whether the classifier's probabilities are honest on simulated data, and whether PyMC finds the same posterior."""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, main

import phylocause as pc

N_STUDIES = 30
SCENARIOS = {
    "two classes": {},
    "three classes, five features": {"n_classes": 3, "n_features": 5, "separation": 2.0},
    "strong signal": {"pagel_lambda": 0.95, "changes": 6.0, "epsilon": 0.02, "separation": 0.7},
    "no signal": {"pagel_lambda": 0.0, "epsilon": 1.0, "separation": 2.0},
}


def calls(_: Path) -> Iterator[Row]:
    """Half of each tree, which has fossil tips, is unlabelled."""
    for name, options in SCENARIOS.items():
        found = []
        for seed in range(N_STUDIES):
            tree = pc.simulate.birth_death(100, fossils=True, seed=seed)
            study = pc.simulate.classes(tree, unlabelled=tree.n_tips // 2, seed=seed, **options)
            classes = pc.classifier(study, "label", study.columns[:-2]).fit(draws=500, chains=2, seed=seed).classes()
            right = classes.idxmax(axis=1) == study.traits["truth"][classes.index]
            found.append(pd.DataFrame({"claimed": classes.max(axis=1), "right": right}))
        near = pd.concat(found).query("0.87 <= claimed <= 0.93")["right"]
        yield (
            f"Calls at 90%: {name}",
            f"{near.mean():.1%} of {len(near)} are right",
            "",
            "85 to 95%",
            0.85 <= near.mean() <= 0.95,
        )


def pymc(_: Path) -> Iterator[Row]:
    import arviz as az
    import pymc as pm

    study = pc.simulate.classes(60, n_features=3, seed=1)
    traits = study.traits.assign(se=0.3)
    traits.iloc[::9, 0] = np.nan
    cases = {
        "a covariate, errors and gaps": {"covariates": "x3", "se": {"x2": "se"}},
        "a covariance for each class, and no tree": {"covariance": "by_class", "tree": False},
    }
    for name, options in cases.items():
        fit = pc.classifier(pc.Study(study.tree, traits), "label", ["x1", "x2"], **options).fit(seed=1)
        theirs = pm.sample(
            model=fit.pymc, chains=2, cores=1, random_seed=1, progressbar=False, quiet=True, target_accept=0.9
        )
        a, b = (az.summary(own, list(fit.idata.posterior.data_vars), round_to="none") for own in (fit.idata, theirs))
        worst = ((a["mean"] - b["mean"]) / np.hypot(a["mcse_mean"], b["mcse_mean"])).abs().max()
        yield (
            f"{len(a)} means against PyMC's, with {name}",
            f"{worst:.1f} standard errors apart",
            "",
            "at most 4",
            worst <= 4,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(main(__doc__, calls, pymc))
