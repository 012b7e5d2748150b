"""How far apart the classes are, and what that allows. Points come as [species, feature], with a class for each."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from scipy.special import ndtr
from scipy.stats import binom, mannwhitneyu

_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MOST_CELLS = 2_000_000


def _means_and_pooled(points: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    means = np.array([points[label == k].mean(axis=0) for k in range(label.max() + 1)])
    gaps = points - means[label]
    return means, gaps.T @ gaps / (len(points) - len(means))


def first_discriminant(points: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Fisher's, with a pooled SD of 1."""
    means, pooled = _means_and_pooled(points, label)
    axis = eigh(np.atleast_2d(np.cov(means[label].T)), pooled)[1][:, -1]
    return (points - points.mean(axis=0)) @ axis * np.sign((means[0] - means[1]) @ axis or 1)


def half_distances(points: np.ndarray, label: np.ndarray) -> dict[tuple[int, int], float]:
    """For each pair of classes, d / sigma: the distance from a mean to their boundary, less its small-sample bias."""
    (means, pooled), counts, p = _means_and_pooled(points, label), np.bincount(label), points.shape[1]
    degrees, found = len(points) - len(means), {}
    for a, b in itertools.combinations(range(len(means)), 2):
        squared = (means[a] - means[b]) @ np.linalg.solve(pooled, means[a] - means[b])
        found[a, b] = float(np.sqrt(max(squared * (degrees - p - 1) / degrees - p / counts[a] - p / counts[b], 0)) / 2)
    return found


class Trials(NamedTuple):
    """By trial. The class means are at plus and minus `half_distance` on the first axis."""

    training_accuracy: np.ndarray
    true_accuracy: np.ndarray
    normal: np.ndarray  # of the boundary, which is where normal @ x == offset
    offset: np.ndarray


def boundary_trials(half_distance: float, n_features: int, size: int, trials: int, rng: np.random.Generator) -> Trials:
    """LDA, trained on `size` species from each of two normal classes."""
    found, step, sides = [], max(_MOST_CELLS // (2 * size * n_features), 1), np.array([1.0, -1.0])[:, None]
    for start in range(0, trials, step):
        points = rng.standard_normal((min(step, trials - start), 2, size, n_features))
        points[..., 0] += sides * half_distance
        means = points.mean(axis=2)
        gaps = (points - means[:, :, None]).reshape(len(points), -1, n_features)
        normal = np.linalg.solve(gaps.swapaxes(1, 2) @ gaps, (means[:, 0] - means[:, 1])[..., None])[..., 0]
        normal /= np.linalg.norm(normal, axis=1, keepdims=True)
        offset = (normal * means.mean(axis=1)).sum(axis=1)
        margins = sides * ((points @ normal[:, None, :, None])[..., 0] - offset[:, None, None])
        true = ndtr(normal[:, 0] * half_distance - sides * offset).mean(axis=0)
        found.append(((margins > 0).mean(axis=(1, 2)), true, normal, offset))
    return Trials(*map(np.concatenate, zip(*found, strict=True)))


def effect_size(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    """Hedges's g of the second against the first with its 95% interval, and the chance that a random pair agrees."""
    a, b = len(first), len(second)
    pooled = np.sqrt((a * first.var() + b * second.var()) / (a + b - 2))
    with np.errstate(all="ignore"):
        g = (second.mean() - first.mean()) / pooled * (1 - 3 / (4 * (a + b) - 9))
        reach = 1.96 * np.sqrt(1 / a + 1 / b + g**2 / (2 * (a + b)))
        auc = mannwhitneyu(second, first, method="asymptotic").statistic / (a * b)
        return {"hedges_g": g, "low": g - reach, "high": g + reach, "auc": auc, "overlap": 2 * ndtr(-abs(g) / 2)}


def trade_off(probability: np.ndarray, is_member: np.ndarray) -> pd.DataFrame:
    """Of calling a class whenever its probability reaches each threshold. `p_value` tests that so many are right."""
    called = probability >= np.array(_THRESHOLDS)[:, None]
    calls, right = called.sum(axis=1), (called & is_member).sum(axis=1)
    columns = {
        "calls": calls,
        "sensitivity": right / is_member.sum(),
        "false_positive_rate": (calls - right) / (~is_member).sum(),
        "precision": np.where(calls > 0, right / np.maximum(calls, 1), np.nan),
        "p_value": binom.cdf(right, calls, _THRESHOLDS),
    }
    return pd.DataFrame(columns, pd.Index(_THRESHOLDS, name="threshold"))
