"""Classifiers on real data, and their speed. All but `scaling` need the folder ../shared/reference/discriminant."""

import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, cpu_seconds, main
from scipy.stats import poisson

import phylocause as pc

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from discriminant_cases import real_study

SETS = ("ds1_f0d0", "ds2_f0d0", "ds3_f0d0", "motani_schmitz", "primates")
# phylo.fda 0.2 is in no registry. These are its seconds on the same data, timed by hand: a lambda search, and a fit.
PEER_SEARCH, PEER_FIT = 0.536, 0.0094
# Myhrvold et al.'s 95% intervals of the accuracy, and their lower bounds for Baryonyx.
PAPER = {"ds1_f0d0": (0.718, 0.863, 0.83), "ds1_many": (0.771, 0.894, None), "ds2_f0d0": (0.696, 0.884, 0.97)}


def _pooled(results: list) -> tuple[float, float]:
    sizes = np.array([[len(own.truth), len(own.truth) - len(own.unlearnable)] for own in results])
    return tuple(np.average([[own.accuracy, own.log_loss] for own in results], axis=0, weights=sizes))


def _text(accuracy: float, loss: float) -> str:
    return f"{accuracy:.1%}, {loss:.3f}"


def real(_: Path) -> Iterator[Row]:
    ways = (lambda *data: pc.classifier(*data).fit(seed=1), pc.pfda, pc.lda)
    fits = [[way(study, "group", features) for way in ways] for study, features in map(real_study, SETS)]
    for by in ("species", "clade"):
        ours, pfda, lda = zip(*([pc.cross_validate(fit, by=by, seed=1) for fit in own] for own in fits), strict=True)
        for name, own, *peers in zip(SETS, ours, pfda, lda, strict=True):
            both, traits, *others = (_text(*_pooled([each])) for each in (own, own.parts["traits"], *peers))
            yield f"`{name}` by {by}", f"{both} (traits alone {traits})", "pFDA {}; LDA {}".format(*others), "", True
        (accuracy, loss), peer = _pooled(ours), _pooled(pfda if by == "species" else lda)
        errors, losses = (0.5, 0.65) if by == "species" else (1.0, 1.0)
        yield (
            f"Pooled by {by}",
            f"{_text(accuracy, loss)} (traits alone {_text(*_pooled([own.parts['traits'] for own in ours]))})",
            f"pFDA {_text(*_pooled(pfda))}; LDA {_text(*_pooled(lda))}",
            "half of pFDA's errors, 0.65 of its loss" if by == "species" else "no worse than LDA",
            1 - accuracy <= errors * (1 - peer[0]) and loss <= losses * peer[1],
        )
        confidence = pd.concat(own.probabilities.max(axis=1) for own in ours).to_numpy()
        is_wrong = pd.concat(own.probabilities.idxmax(axis=1) != own.truth for own in ours).to_numpy()
        wrong, claimed = is_wrong[confidence > 0.95].sum(), (1 - confidence[confidence > 0.95]).sum()
        found = f"{wrong} of {(confidence > 0.95).sum()}"
        yield (
            f"Wrong calls above 95%, by {by}",
            found,
            "",
            f"{claimed:.1f} claimed",
            poisson.sf(wrong - 1, claimed) > 0.05,
        )


def speed(_: Path) -> Iterator[Row]:
    study, features = real_study("ds1_f0d0")
    for job, peer, options in (("with", PEER_SEARCH + PEER_FIT, {}), ("without", PEER_FIT, {"pagel_lambda": 0.08})):
        seconds = cpu_seconds(lambda options=options: pc.pfda(study, "group", features, **options).classes())
        ours = f"{1e3 * seconds:.1f} ms ({peer / seconds:.0f} times as fast)"
        yield f"pFDA {job} its search", ours, f"{1e3 * peer:.0f} ms, recorded", "20 times", peer >= 20 * seconds
    model = pc.classifier(study, "group", features)
    fit, held_out = cpu_seconds(lambda: model.fit(seed=1)), cpu_seconds(lambda: pc.cross_validate(model, seed=1))
    yield (
        "Leaving out each species, fit included",
        f"{held_out:.2f} s, or {held_out / fit:.1f} fits",
        "",
        "5 fits",
        held_out <= 5 * fit,
    )


def scaling(_: Path) -> Iterator[Row]:
    for n in (100, 1000, 10_000):
        model = pc.classifier(pc.simulate.classes(n, changes=n / 8, seed=1), "label", ["x1", "x2"])
        yield (
            f"A fit and its calls, {n:,} tips",
            f"{cpu_seconds(lambda model=model: model.fit(seed=1).calls()):.2f} s",
            "",
            "",
            True,
        )
    values, label = np.random.default_rng(1).normal(size=(200, 3000)), np.arange(200) % 10
    seconds = cpu_seconds(lambda: pc.BayesianClassifier().fit(values, label).predict(values))
    yield "The estimator, 200 specimens of 3,000 features", f"{seconds:.2f} s", "", "", True


def intervals(_: Path) -> Iterator[Row]:
    """On the ten reference trees, or three for the largest set, with the paper's variants as test species."""
    for name, (*accuracy, baryonyx) in PAPER.items():
        study, features = real_study(name, variants=True, trees=3 if "many" in name else 10)
        checks = pc.audit(pc.pfda(study, "group", features), ["bootstrap", "lower bounds"], seed=1, cores=1)
        found = {"accuracy": (checks["bootstrap"].table.loc["accuracy", ["low", "high"]].tolist(), accuracy)}
        found |= {"Baryonyx": ([checks["lower bounds"].table.loc["Baryonyx", "low"]], [baryonyx])} if baryonyx else {}
        for what, pair in found.items():
            ours, theirs = (" to ".join(f"{value:.3f}" for value in own) for own in pair)
            yield f"`{name}`, {what}", ours, theirs, "within 0.02", np.abs(np.subtract(*pair)).max() <= 0.02


def bootstrap(_: Path) -> Iterator[Row]:
    """Each of the ten reference trees stands for ten, which saves no work."""
    study, features = real_study("ds1_f0d0", trees=10)
    start, trees = time.process_time(), study.trees * 10
    pc.audit(pc.pfda(pc.Study(trees, study.traits), "group", features), "bootstrap", seed=1, cores=1)
    seconds = time.process_time() - start
    yield (
        "2,000 resamples on 100 trees",
        f"{seconds:.0f} CPU seconds",
        "hours",
        "5 minutes on two cores",
        seconds <= 600,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(main(__doc__, real, speed, scaling, intervals, bootstrap))
