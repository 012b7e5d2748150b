"""Whether the classes are normal and alike in spread, and whether a sample of them is biased."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import stats

type Curve = Callable[[np.ndarray], np.ndarray]

ASSUMED = "assumed normal"
_FAMILIES = {"normal": stats.norm, "uniform": stats.uniform, "logistic": stats.logistic, "Laplace": stats.laplace}
_FAMILIES |= {"skew normal": stats.skewnorm}
_PERMUTATIONS = 9999
# A share of the whole variance that each component keeps, so that none can collapse onto one species.
_LEAST_VARIANCE = 0.02


def fit_distributions(values: np.ndarray, assumed_sd: float) -> tuple[pd.DataFrame, dict[str, Curve]]:
    """Each by maximum likelihood: a table by AICc, and the log densities. One with too many parameters is left out."""
    from sklearn.mixture import GaussianMixture

    fits: dict[str, tuple[int, Curve]] = {ASSUMED: (2, stats.norm(values.mean(), assumed_sd).logpdf)}
    for name, family in _FAMILIES.items():
        # The margin keeps the extremes inside a uniform's rounded ends.
        parameters = (values.min() - 1e-9, np.ptp(values) + 2e-9) if name == "uniform" else family.fit(values)
        fits[name] = len(parameters), family(*parameters).logpdf
    for parts in (2, 3):
        if len(np.unique(values)) > 3 * parts:
            mixture = GaussianMixture(parts, reg_covar=_LEAST_VARIANCE * values.var(), n_init=3, random_state=0)
            score = mixture.fit(values[:, None]).score_samples
            fits[f"{parts} normals"] = 3 * parts - 1, lambda x, score=score: score(x[:, None])  # type: ignore[misc]
    n, rows = len(values), {}
    for name, (k, curve) in fits.items():
        if n > k + 1:
            log_likelihood = curve(values).sum()
            rows[name] = {"parameters": k, "log_likelihood": log_likelihood}
            rows[name]["aicc"] = 2 * k * n / (n - k - 1) - 2 * log_likelihood
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("distribution").sort_values("aicc")
    delta = table["aicc"] - table["aicc"].min()
    weight = np.exp(-delta / 2)
    return table.assign(delta=delta, weight=weight / weight.sum()), {name: fits[name][1] for name in table.index}


def variance_tests(groups: Sequence[np.ndarray]) -> dict[str, tuple[float, float]]:
    """Three tests that bear departures from normality: each one's statistic and p."""
    return {
        "Levene": tuple(stats.levene(*groups, center="mean")),
        "Brown-Forsythe": tuple(stats.levene(*groups, center="median")),
        "Fligner-Killeen": tuple(stats.fligner(*groups)),
    }


def box_m(groups: Sequence[np.ndarray]) -> tuple[float, float]:
    """The test of equal covariances: its chi-square statistic and p."""
    degrees, p, k = np.array([len(group) - 1 for group in groups]), groups[0].shape[1], len(groups)
    covariances = np.array([np.atleast_2d(np.cov(group.T)) for group in groups])
    pooled = np.average(covariances, axis=0, weights=degrees)
    m = degrees.sum() * np.linalg.slogdet(pooled)[1] - degrees @ np.linalg.slogdet(covariances)[1]
    shrink = 1 - ((1 / degrees).sum() - 1 / degrees.sum()) * (2 * p**2 + 3 * p - 1) / (6 * (p + 1) * (k - 1))
    return float(m * shrink), float(stats.chi2.sf(m * shrink, p * (p + 1) * (k - 1) / 2))


def rank_permutation(values: np.ndarray, is_in_group: np.ndarray, rng: np.random.Generator) -> float:
    """The p that a group's ranks are a random draw from all, by Anderson and Darling's statistic.

    Unlike a sum of ranks, it sees a group that holds both the highest and the lowest values.
    """
    if is_in_group.all() or not is_in_group.any():
        return np.nan
    order, n = np.argsort(values), len(values)
    below = np.flatnonzero(np.diff(values[order])) + 1
    weights = np.diff(below, prepend=0) / (below * (n - below))

    def statistic(marks: np.ndarray) -> np.ndarray:
        return (marks.cumsum(axis=-1)[..., below - 1] - below * is_in_group.mean()) ** 2 @ weights

    batches = np.array_split(range(_PERMUTATIONS), n // 200 + 1)
    null = np.concatenate([statistic(rng.permuted(np.tile(is_in_group, (len(own), 1)), axis=1)) for own in batches])
    return float((1 + (null >= statistic(is_in_group[order]) * (1 - 1e-12)).sum()) / (1 + _PERMUTATIONS))


def relative_ranges(values: np.ndarray, species: np.ndarray) -> np.ndarray:
    """For each species with differing repeats: the highest less the lowest, over the mean."""
    by_species = pd.Series(values).groupby(species)
    ranges = ((by_species.max() - by_species.min()) / by_species.mean().abs())[by_species.count() > 1].to_numpy()
    return ranges[np.isfinite(ranges)] if (ranges > 0).any() else ranges[:0]
