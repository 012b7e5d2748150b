"""Classical multidimensional scaling, and BDIST's distance correlation (Wood 2005)."""

import numpy as np
from scipy.special import betainc


def classical_mds(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates on the axes of positive eigenvalue (at least one), and all the eigenvalues, largest first."""
    inner = -0.5 * distances**2
    inner -= inner.mean(axis=0)
    values, vectors = np.linalg.eigh(inner - inner.mean(axis=1, keepdims=True))
    values, vectors = values[::-1], vectors[:, ::-1]
    count = max(int((values > 1e-10 * values[0]).sum()), 1)
    points = vectors[:, :count] * np.sqrt(np.abs(values[:count]))
    return points * np.sign(points[np.abs(points).argmax(axis=0), np.arange(count)]), values


def stresses(distances: np.ndarray, points: np.ndarray) -> np.ndarray:
    """sqrt(sum (d - dk)^2 / sum d^2) over pairs, where dk is the distance in the first k axes, for each k."""
    first, second = np.triu_indices(len(distances), 1)
    target, squares, found = distances[first, second], np.zeros(len(first)), []
    for axis in points.T:
        squares += (axis[first] - axis[second]) ** 2
        found.append(np.linalg.norm(target - np.sqrt(squares)) / np.linalg.norm(target))
    return np.array(found)


def row_correlations(distances: np.ndarray) -> np.ndarray:
    """Pearson's r between whole rows, for each pair."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.corrcoef(distances)[np.triu_indices(len(distances), 1)]


def correlation_p(r: np.ndarray, n_taxa: int) -> np.ndarray:
    """The two-sided t test, which wrongly takes a row's distances to be independent."""
    return betainc((n_taxa - 2) / 2, 0.5, 1 - r**2)
