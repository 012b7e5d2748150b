"""The bootstrap over species and trees, with bias-corrected and accelerated intervals (Efron 1987)."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from phylocause.inference.batch import run_all
from phylocause.inference.settings import Progress
from phylocause.models.checks.classifying.scores import SCORES, scores
from phylocause.models.classify.sample import Trained

_PER_TASK, _MOST_JACKKNIVES = 100, 200


class Bootstrap(NamedTuple):
    """Along the last axis: the `SCORES`, and then each unlabelled species' probability of its call."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray
    draws: np.ndarray  # by resample and tree, less those in which the method broke down
    failed: float


def _statistics(trained: Trained, calls: np.ndarray, counts: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    sample, found = trained.sample, trained.resampled(counts, rng)
    rows = sample.labelled[(counts[sample.labelled] > 0) & ~np.isnan(found[:, sample.labelled, 0]).all(axis=0)]
    if not len(rows):
        return np.full((len(found), len(SCORES) + len(calls)), np.nan)
    own = np.hstack([scores(found[:, rows], sample.label[rows], counts[rows]), found[:, sample.unlabelled, calls]])
    return np.where(np.isnan(found[:, rows[:1], 0]), np.nan, own)


def _resamples(trained: Trained, calls: np.ndarray, rngs: Sequence[np.random.Generator]) -> np.ndarray:
    label, found = trained.sample.label, []
    for rng in rngs:
        counts = np.ones(len(label), int)
        for members in (np.flatnonzero(label == k) for k in range(len(trained.sample.classes))):
            counts[members] = np.bincount(rng.integers(len(members), size=len(members)), minlength=len(members))
        found.append(_statistics(trained, calls, counts, rng))
    return np.concatenate(found)


def bootstrap(
    trained: Trained, count: int, rng: np.random.Generator, cores: int | None = 1, progress: Progress | None = None
) -> Bootstrap:
    """Species are drawn with replacement within each class."""
    sample, whole = trained.sample, np.ones(len(trained.sample.names), int)
    probabilities = trained.predict(sample.unlabelled)
    calls, rngs = probabilities.argmax(axis=1), rng.spawn(count)
    tasks = [rngs[start : start + _PER_TASK] for start in range(0, count, _PER_TASK)]
    work = functools.partial(_resamples, trained, calls)
    draws = np.concatenate(run_all(work, tasks, cores=cores, progress=progress, stage="Bootstrap"))
    has_failed = np.isnan(draws[:, 0])
    estimate = np.append(
        np.median(_statistics(trained, calls, whole, rng)[:, : len(SCORES)], axis=0), probabilities.max(axis=1)
    )
    blocks = np.array_split(rng.permutation(sample.labelled), min(len(sample.labelled), _MOST_JACKKNIVES))
    jackknife = np.array(
        [_statistics(trained, calls, whole - np.isin(np.arange(len(whole)), own), None)[0] for own in blocks]
    )
    draws, jackknife = draws[~has_failed], jackknife[~np.isnan(jackknife[:, 0])]
    # A loss is turned into a gain, so that ties err on the same side for every score.
    sign = np.where([name in ("log_loss", "random_share") for name in (*SCORES, *calls)], -1, 1)
    bounds = [bca(*own) for own in zip(sign * estimate, (sign * draws).T, (sign * jackknife).T, strict=True)]
    low, high = np.sort(sign * np.transpose(bounds), axis=0) + 0.0
    return Bootstrap(estimate, low, high, draws, float(has_failed.mean()))


def bca(estimate: float, draws: np.ndarray, jackknife: np.ndarray) -> np.ndarray:
    """The 95% interval. Draws that tie with the estimate count as above it, as Efron and Myhrvold et al. have it."""
    if not len(draws) or np.isnan(estimate):
        return np.full(2, np.nan)
    below = np.mean(draws < estimate - 1e-12)
    bias, gaps = ndtri(np.clip(below, 0.5 / len(draws), 1 - 0.5 / len(draws))), jackknife.mean() - jackknife
    acceleration = (gaps**3).sum() / (6 * (gaps**2).sum() ** 1.5) if np.ptp(jackknife) > 1e-12 else 0.0
    shifted = bias + ndtri([0.025, 0.975])
    return np.quantile(draws, ndtr(bias + shifted / (1 - acceleration * shifted)))
