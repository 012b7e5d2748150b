"""Shapes: speed beside geomorph's recorded figures, and the Bayesian classifier beside the panel."""

import sys
import warnings
from pathlib import Path

import numpy as np
from harness import cpu_seconds, main, run

import phylocause as pc

REFERENCE = Path(__file__).parent.parent.parent / "shared" / "reference" / "morphometrics"
# CPU seconds on the guenons, for geomorph 4.1.0, which no registry has.
GPAGEN, PROCD_LM = 0.010, 0.65
SEEDS = (1, 2, 3)
LARGE = """
import numpy as np, phylocause as pc
rng = np.random.default_rng(1)
turns = np.linalg.qr(rng.normal(size=(10_000, 3, 3)))[0]
turns *= np.linalg.det(turns)[:, None, None]
pc.procrustes((rng.normal(size=(100, 3)) + 0.1 * rng.normal(size=(10_000, 100, 3))) @ turns)
"""
warnings.simplefilter("ignore")


def samples():
    """The bundled apes, or with the reference data, all three."""
    if not REFERENCE.is_dir():
        return {"apes": (pc.procrustes(pc.shapes.example_landmarks()), "species")}
    return {
        name: (pc.procrustes(REFERENCE / name / "landmarks.csv"), "group") for name in ("guenons", "apes", "plethodon")
    }


def speed(_):
    points = np.random.default_rng(1).normal(size=(31, 3)) + 0.07 * np.random.default_rng(2).normal(size=(120, 31, 3))
    shapes = samples()["guenons"][0] if REFERENCE.is_dir() else pc.procrustes(points)
    shapes.table["group"] = shapes.table.get("group", np.repeat(list("abcdef"), 20))
    jobs = {
        "Align 120 skulls of 31 points": (lambda: pc.procrustes(shapes.raw), GPAGEN),
        "MANCOVA, 999 permutations": (lambda: pc.shapes.mancova(shapes, "group"), PROCD_LM),
    }
    for name, (job, peer) in jobs.items():
        ours = cpu_seconds(job)
        yield name, f"{1000 * ours:.1f} ms", f"{1000 * peer:.0f} ms ({peer / ours:.1f}x)", "2x", peer >= 2 * ours
    seconds, gigabytes = run(sys.executable, "-c", LARGE)
    yield (
        "Align 10,000 of 100 points",
        f"{seconds:.1f} s, {gigabytes:.2f} GB",
        "",
        "10 s, 1 GB",
        seconds < 10 and gigabytes < 1,
    )


def classifiers(_):
    for name, (shapes, group) in samples().items():
        table = sum(pc.shapes.classify(shapes, group, seed=seed).table for seed in SEEDS) / len(SEEDS)
        ours, others = table.loc["bayesian"], table.drop("bayesian")
        loss, accuracy = others["log_loss"], others["accuracy"]
        yield (
            f"{name}: log loss",
            f"{ours['log_loss']:.3f}",
            f"{loss.min():.3f} ({loss.idxmin()})",
            "lowest",
            ours["log_loss"] < loss.min(),
        )
        is_met = ours["accuracy"] >= accuracy.max() - 0.02
        yield (
            f"{name}: accuracy",
            f"{ours['accuracy']:.1%}",
            f"{accuracy.max():.1%} ({accuracy.idxmax()})",
            "within 2 points",
            is_met,
        )


def novelty(_):
    for name, (shapes, group) in samples().items():
        options = {"sizes": [1], "detectors": ["bayesian", "local_outlier_factor"]}
        areas = sum(pc.shapes.novelty_trial(shapes, group, seed=seed, **options).auc for seed in SEEDS) / len(SEEDS)
        (ours, peer), ahead = areas.mean(), (areas.iloc[:, 0] >= areas.iloc[:, 1]).sum()
        found = f"{ours:.3f}, level or ahead for {ahead} of {len(areas)} groups"
        yield f"{name}: area under the ROC curve", found, f"{peer:.3f} (LOF)", "at least LOF's", ours >= peer


if __name__ == "__main__":
    sys.exit(main(__doc__, speed, classifiers, novelty))
