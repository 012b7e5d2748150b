"""A small result of every kind. `python tests/saved_cases.py` saves any that has no file, and records all summaries.

A file that a release has written stays as it is. So the kinds that are not made here have one already.
"""

import json
import warnings

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import phylocause as pc
from shape_cases import ANALYSES, skulls, species
from support import ROOT, small_study

SAVED = ROOT / "tests" / "saved"
SUMMARIES = SAVED / "summaries.json"
GRAPHS = {"joined": "x -> y", "apart": "x; y"}
FEW = {"draws": 200, "chains": 2, "seed": 1}


def traits():
    study = small_study(16)
    x, y = (study.traits[name] for name in "xy")
    return pc.Study(study.tree, study.traits.assign(a=np.where(x > x.median(), "u", "v"), b=y > y.median()))


def twice(study):
    tree = study.tree
    return pc.Study([tree, pc.Tree(tree.parent, 2 * tree.length, tree.labels)], study.individuals)


def classes():
    return pc.simulate.classes(24, seed=1), "label", ["x1", "x2"]


def clusters():
    return pc.cluster_taxa(pc.simulate.characters(pc.simulate.yule(8, seed=1), 30, seed=1), seed=1)


def ring():
    distance = np.hypot(*np.mgrid[-20:21, -20:21])
    return 1.0 * ((distance > 8) & (distance < 16))


MAKERS = {f"shapes_{name}": make for name, make in ANALYSES.items()} | {
    "shapes_allometry": lambda: pc.shapes.allometry(skulls(), "group", draws=20, chains=2, seed=1),
    "shapes_fit": lambda: pc.Model("x -> shape", species()).fit(draws=600, chains=2, seed=1),
    "shapes_pooled": lambda: pc.Model("x -> shape", twice(species()), events=False).fit(**FEW),
    "aligned": skulls,
    "full_fit": lambda: skulls().full(),
    "ordination": lambda: skulls().pca(),
    "warps": lambda: skulls().warps(),
    "pooled_correlation": lambda: pc.correlation_test(twice(traits()), "a", "b", draws=20, chains=2, seed=1),
    "singular": lambda: pc.singular_vs_regression(traits(), "x", "y", **FEW),
    "comparison": lambda: pc.compare(
        {name: pc.Model(own, traits(), events=False) for name, own in GRAPHS.items()}, **FEW
    ),
    "checks": lambda: pc.check(pc.Model("x -> y; a -> y", traits()).fit(seed=1)),
    "check": lambda: pc.audit(pc.lda(*classes()), "range", seed=1)["range"],
    "audit": lambda: pc.audit(pc.lda(*classes()), resamples=20, seed=1),
    "diagnostics": lambda: pc.diagnose(pc.singular_vs_regression(traits(), "x", "y", **FEW).idata),
    "lda": lambda: pc.lda(*classes()),
    "pfda": lambda: pc.pfda(*classes()),
    "discriminant": lambda: pc.discriminant(*classes(), DecisionTreeClassifier(max_depth=2)),
    "validation": lambda: pc.cross_validate(pc.classifier(*classes()), **FEW),
    "compactness": lambda: pc.compactness(ring()),
    "cluster_test": lambda: clusters().test(simulations=19),
    "stability": lambda: clusters().stability(5),
    "agreement": lambda: pc.partition_agreement(clusters(), clusters().labels.iloc[1:] > 1),
    "pgls": lambda: pc.pgls(traits(), "y ~ x + a"),
    "pooled_pgls": lambda: pc.pgls(twice(traits()), "y ~ x"),
    "path_analysis": lambda: pc.path_analysis(traits(), GRAPHS),
    "signal": lambda: pc.pagel_lambda(traits(), "y"),
    "hansen_ml": lambda: pc.hansen_ml(traits(), "y", "a"),
    "mk_ml": lambda: pc.mk_ml(traits(), "a"),
    "pooled_mk_ml": lambda: pc.mk_ml(twice(traits()), "a"),
    "pagel_test": lambda: pc.pagel_test(traits(), "a", "b"),
    "pooled_pagel_test": lambda: pc.pagel_test(twice(traits()), "a", "b"),
    "darwins_scenario": lambda: pc.darwins_scenario(pc.simulate.yule(6, seed=1)),
}


def summary(result):
    with pd.option_context("display.width", 200, "display.max_columns", 30):
        return result.summary() if hasattr(result, "summary") else repr(result)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, make in MAKERS.items():
        if not (SAVED / f"{name}_1.nc").exists():
            make().save(SAVED / f"{name}_1.nc")
    summaries = {file.name: summary(pc.load(file)).splitlines() for file in sorted(SAVED.glob("*.nc"))}
    SUMMARIES.write_text(json.dumps(summaries, indent=1) + "\n")
