"""Thin-plate splines: bending energy, warps, and missing points (Bookstein 1989)."""

import numpy as np

from phylocause.data.shapes import geometry
from phylocause.graphs.errors import InputError, listing


def _kernel(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """r^2 ln r in 2D, and -r in 3D."""
    squares = sum((a[:, None] - b) ** 2 for a, b in zip(points.T, knots.T, strict=True))
    return 0.5 * squares * np.log(np.maximum(squares, 1e-300)) if points.shape[1] == 2 else -np.sqrt(squares)


def _affine(points: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(points)), points])


def _inverse(knots: np.ndarray) -> np.ndarray:
    """Its columns for the knots. Knots that coincide, as the ends of two curves do, act as one."""
    affine = _affine(knots)
    system = np.block([[_kernel(knots, knots), affine], [affine.T, np.zeros((affine.shape[1],) * 2)]])
    return np.linalg.pinv(system, 1e-13, hermitian=True)[:, : len(knots)]


def bending_energy_matrix(reference: np.ndarray) -> np.ndarray:
    return _inverse(reference)[: len(reference)]


def spline_weights(knots: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Times where the knots go, this gives where the points go."""
    return np.hstack([_kernel(points, knots), _affine(points)]) @ _inverse(knots)


def principal_warps(reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bending energies, largest first, and their eigenvectors as columns."""
    count = len(reference) - reference.shape[1] - 1
    others = np.linalg.qr(_affine(reference), mode="complete")[0][:, len(reference) - count :]
    values, vectors = np.linalg.eigh(others.T @ bending_energy_matrix(reference) @ others)
    return values[::-1], with_fixed_signs((others @ vectors)[:, ::-1].T).T


def uniform_directions(reference: np.ndarray) -> np.ndarray:
    """Unit changes of shape [direction, point, axis] that are affine: shears, and then stretches."""
    k = reference.shape[1]
    spread, units = (reference**2).sum(axis=0), np.eye(k)
    # On principal axes, these weights make each shear free of rotation.
    shears = [
        reference @ (np.outer(units[a], units[b]) * spread[b] + np.outer(units[b], units[a]) * spread[a])
        for a in range(k)
        for b in range(a)
    ]
    stretches = [reference * units[axis] for axis in range(1, k)]
    directions, triangle = np.linalg.qr(np.reshape([reference, *shears, *stretches], (-1, reference.size)).T)
    return (directions * np.where(np.diag(triangle) < 0, -1, 1)).T[1:].reshape(-1, *reference.shape)


def with_fixed_signs(rows: np.ndarray) -> np.ndarray:
    """An eigenvector's sign is arbitrary. Uneven weights fix it, even for a symmetric shape."""
    return rows * np.where(rows @ np.log(np.arange(rows.shape[1]) + 1.5) < 0, -1, 1)[:, None]


def missing_reference(points: np.ndarray, names: list[str]) -> np.ndarray:
    """The mean form of the complete specimens."""
    complete = points[~np.isnan(points).any(axis=(1, 2))]
    if not len(complete):
        raise InputError(
            f"Every specimen lacks a point, {listing(names, 3)} among them, so none can be estimated. Keep only the "
            "points that some specimens all have, with landmarks.subset(points=[...])."
        )
    units, sizes = geometry.to_unit(complete)
    return np.tensordot(sizes, geometry.tangent_of(complete, geometry.find_consensus(units)), 1) / sizes.sum()


def fill_missing(points: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each missing point goes where the spline from the reference to the specimen's other points takes it."""
    filled, gaps = points.copy(), np.isnan(points).any(axis=2)
    patterns, which = np.unique(gaps, axis=0, return_inverse=True)
    for number, gap in enumerate(patterns):
        if gap.any():
            rows = np.flatnonzero(which == number)
            filled[np.ix_(rows, gap)] = spline_weights(reference[~gap], reference[gap]) @ points[np.ix_(rows, ~gap)]
    return filled
