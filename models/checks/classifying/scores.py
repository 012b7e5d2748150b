"""How good a set of class probabilities is. They come as [..., species, class], with a weight for each species."""

import numpy as np
import pandas as pd

SCORES = ("accuracy", "balanced_accuracy", "mcc", "log_loss", "random_share")
_LEAST_PROBABILITY = 1e-15
_BINS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)


def confusion(probabilities: np.ndarray, label: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The truth in rows, and the call in columns."""
    identity = np.eye(probabilities.shape[-1])
    return (identity[label].T * (1 if weights is None else weights)) @ identity[probabilities.argmax(axis=-1)]


def scores(probabilities: np.ndarray, label: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Those of `SCORES`, along a last axis.

    `random_share` is the share of pure guesses that would give an otherwise perfect classifier this accuracy.
    """
    table, k = confusion(probabilities, label, weights), probabilities.shape[-1]
    truth, called, right = table.sum(axis=-1), table.sum(axis=-2), np.diagonal(table, axis1=-2, axis2=-1)
    n = truth.sum(axis=-1)
    accuracy = right.sum(axis=-1) / n
    balanced = (right / np.maximum(truth, 1)).sum(axis=-1) / (truth > 0).sum(axis=-1)
    spread = np.sqrt((n**2 - (truth**2).sum(axis=-1)) * (n**2 - (called**2).sum(axis=-1)))
    mcc = (right.sum(axis=-1) * n - (truth * called).sum(axis=-1)) / np.maximum(spread, 1)
    own = np.maximum(probabilities[..., np.arange(len(label)), label], _LEAST_PROBABILITY)
    loss = -np.average(np.log(own), axis=-1, weights=weights)
    return np.stack([accuracy, balanced, mcc, loss, np.minimum((1 - accuracy) * k / (k - 1), 1)], axis=-1)


def calibration(probabilities: np.ndarray, label: np.ndarray) -> pd.DataFrame:
    """Calls by their confidence: how often they claim to be right, and are, with Jeffreys's 95% interval."""
    from scipy.special import betaincinv

    calls = pd.DataFrame({"claimed": probabilities.max(axis=1), "right": probabilities.argmax(axis=1) == label})
    bins = calls.groupby(pd.cut(calls["claimed"].clip(upper=1), _BINS).rename("confidence"), observed=True)
    table = bins.mean().assign(calls=bins.size())
    right, wrong = table["right"] * table["calls"] + 0.5, (1 - table["right"]) * table["calls"] + 0.5
    low, high = betaincinv(right, wrong, 0.025), betaincinv(right, wrong, 0.975)
    return table.assign(low=low.where(table["right"] > 0, 0.0), high=high.where(table["right"] < 1, 1.0))
