"""Hopkins statistics: do points cluster more than points spread at random?

H = sum(u) / (sum(u) + sum(w)), where u runs from random probes to their nearest point, and w from sampled points to
their nearest other point. It is near a half without clusters, and near 1 with them. Every function takes an array of
(point, axis), and returns one value for each random draw, since a single draw is noisy.
"""

from typing import Literal

import numpy as np

from phylocause.graphs.errors import InputError, listing

type Variant = Literal["original", "fernandez_pierna_massart", "lawson_jurs"]
type Seed = int | np.random.Generator | None

VARIANTS: tuple[Variant, ...] = ("original", "fernandez_pierna_massart", "lawson_jurs")
# The number of simplices in a hull grows exponentially with its dimension.
MOST_HULL_AXES = 6
_MOST_CELLS = 2_000_000


def hopkins(
    points: np.ndarray, *, probes: int | None = None, exponent: float = 1.0, draws: int = 100, seed: Seed = None
) -> np.ndarray:
    """Against the whole data: probes uniform in its bounding box, and as many points drawn with replacement.

    The defaults, n - 1 probes and plain distances, are those of Cserhati et al. (2020). With few probes and the
    dimension as `exponent`, uniform points give roughly Beta(probes, probes).
    """
    from sklearn.neighbors import NearestNeighbors

    points, rng = _checked(points, 2), np.random.default_rng(seed)
    probes = probes or len(points) - 1
    search = NearestNeighbors(n_neighbors=1).fit(points)
    gaps = search.kneighbors()[0][:, 0] ** exponent
    low, high = points.min(axis=0), points.max(axis=0)
    u = np.concatenate(
        [
            (search.kneighbors(rng.uniform(low, high, (size * probes, len(low))))[0] ** exponent)
            .reshape(size, probes)
            .sum(axis=1)
            for size in _batches(draws, probes * len(low))
        ]
    )
    return u / (u + gaps[rng.integers(len(points), size=(draws, probes))].sum(axis=1))


def sample_hopkins(
    points: np.ndarray, variant: Variant = "original", *, share: float = 0.2, draws: int = 100, seed: Seed = None
) -> np.ndarray:
    """Within a sample of the points, as Myhrvold et al. (2024) compute it. Uniform points give about 0.45.

    The probes are uniform in the sample's bounding box (`"original"`) or convex hull (Fernandez Pierna & Massart), or
    take each coordinate from that axis's observed values within the sample's range (Lawson & Jurs).
    """
    if variant not in VARIANTS:
        raise InputError(f"The Hopkins statistic has the variants {listing(VARIANTS)}, not '{variant}'.")
    points, rng = _checked(points, 3), np.random.default_rng(seed)
    size = min(max(int(np.ceil(share * len(points))), points.shape[1] + 1), len(points))
    values = []
    for count in _batches(draws, max(size**2, len(points)) * points.shape[1]):
        samples = points[np.argsort(rng.random((count, len(points))), axis=1)[:, :size]]
        low, high = samples.min(axis=1, keepdims=True), samples.max(axis=1, keepdims=True)
        if variant == "original":
            probes = rng.uniform(low, high, samples.shape)
        elif variant == "lawson_jurs":
            probes = _observed_coordinates(points, (points >= low) & (points <= high), size, rng)
        else:
            probes = np.array([uniform_in_hull(sample, size, rng) for sample in samples])
        u = np.linalg.norm(probes[:, :, None] - samples[:, None], axis=3).min(axis=2).sum(axis=1)
        between = np.linalg.norm(samples[:, :, None] - samples[:, None], axis=3)
        between[:, np.arange(size), np.arange(size)] = np.inf
        total = u + between.min(axis=2).sum(axis=1)
        values.append(np.divide(u, total, out=np.ones(count), where=total > 0))
    return np.concatenate(values)


def hopkins_test(
    points: np.ndarray, variant: Variant = "original", *, draws: int = 100, nulls: int = 200, seed: Seed = None
) -> tuple[float, float]:
    """The mean of `sample_hopkins`, and Myhrvold et al.'s two-sided p against uniform points in the data's hull.

    Each null value is a single draw while the statistic is a mean, so the test is very conservative.
    """
    points, rng = _checked(points, 3), np.random.default_rng(seed)
    mean = float(sample_hopkins(points, variant, draws=draws, seed=rng).mean())
    uniform = uniform_in_hull(points, nulls * len(points), rng).reshape(nulls, *points.shape)
    null = np.concatenate([sample_hopkins(each, variant, draws=1, seed=rng) for each in uniform])
    return mean, min(1.0, 2 * (1 + int(min((null <= mean).sum(), (null >= mean).sum()))) / (1 + nulls))


def uniform_in_hull(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Uniform draws from the convex hull, within the line or plane that the points span."""
    from scipy.spatial import Delaunay

    centred = points - points.mean(axis=0)
    spanned = np.linalg.svd(centred, full_matrices=False)[0][:, : max(np.linalg.matrix_rank(centred), 1)]
    rank = spanned.shape[1]
    if rank > MOST_HULL_AXES:
        raise InputError(f"A convex hull in {rank} dimensions is too costly. Use at most {MOST_HULL_AXES} axes.")
    corners = np.array([[spanned.argmin(), spanned.argmax()]]) if rank == 1 else Delaunay(spanned).simplices
    volumes = np.abs(np.linalg.det(spanned[corners[:, 1:]] - spanned[corners[:, :1]])) + np.finfo(float).tiny
    chosen = corners[rng.choice(len(corners), count, p=volumes / volumes.sum())]
    return np.einsum("pc,pca->pa", rng.dirichlet(np.ones(rank + 1), count), points[chosen])


def _observed_coordinates(points: np.ndarray, is_within: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """The first axis is drawn with replacement and the others without, as in the paper's notebook."""
    rows = np.argsort(np.where(is_within, rng.random(is_within.shape), 2.0), axis=1)
    again = rng.integers(is_within[:, :, :1].sum(axis=1), size=(len(rows), size))
    rows[:, :size, 0] = np.take_along_axis(rows[:, :, 0], again, axis=1)
    return points[rows[:, :size], np.arange(points.shape[1])]


def _batches(draws: int, cells: int) -> list[int]:
    size = max(_MOST_CELLS // cells, 1)
    return [min(size, draws - start) for start in range(0, draws, size)]


def _checked(points: np.ndarray, least: int) -> np.ndarray:
    points = np.asarray(points, float)
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or len(points) < least or not np.isfinite(points).all() or not np.ptp(points, axis=0).any():
        raise InputError(f"The Hopkins statistic needs at least {least} points, not all alike, with no missing value.")
    return points
