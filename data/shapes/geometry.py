"""Centring, scaling and rotating stacks of configurations, which are [specimen, point, axis]."""

import numpy as np

_TOLERANCE = 1e-9
_MOST_ROUNDS = 500


def dimension(n_points: int, n_axes: int) -> int:
    """What is left of the coordinates without position, size and orientation."""
    return 2 * n_points - 4 if n_axes == 2 else 3 * n_points - 7


def to_unit(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centred and of centroid size 1, and the sizes that they had."""
    centred = points - (np.full(points.shape[-2], 1 / points.shape[-2]) @ points)[..., None, :]
    size = np.sqrt(np.einsum("...pk,...pk->...", centred, centred))
    with np.errstate(invalid="ignore", divide="ignore"):
        centred /= size[..., None, None]
    return centred, size


def rotations(cross: np.ndarray) -> np.ndarray:
    """For each X'M, the rotation R that brings X R nearest to M. It never reflects."""
    if cross.shape[-1] == 2:
        angle = np.arctan2(cross[..., 0, 1] - cross[..., 1, 0], cross[..., 0, 0] + cross[..., 1, 1])
        cos, sin = np.cos(angle), np.sin(angle)
        return np.stack([cos, sin, -sin, cos], axis=-1).reshape(cross.shape)
    left, _, right = np.linalg.svd(cross)
    left[..., -1] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def rotate_onto(units: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return units @ rotations(units.swapaxes(-1, -2) @ reference)


def find_consensus(units: np.ndarray, *, rescale: bool = False) -> np.ndarray:
    """Generalised Procrustes analysis: the mean of size 1 onto which the specimens, once rotated, average.

    With `rescale`, each is also scaled to fit the mean best, which is the full analysis.
    """
    n, n_points, n_axes = units.shape
    # With the specimens' axes as rows, each round is two matrix products.
    rows = np.ascontiguousarray(units.transpose(0, 2, 1)).reshape(-1, n_points)
    # Starting from a specimen of typical proportions keeps the order of specimens from choosing among optima.
    radii = np.einsum("npk,npk->np", units, units)
    consensus = units[np.argmin(((radii - radii.mean(axis=0)) ** 2).sum(axis=1))]
    for _ in range(_MOST_ROUNDS):
        turns = rotations(cross := (rows @ consensus).reshape(n, n_axes, n_axes))
        if rescale:
            turns *= (turns * cross).sum(axis=(1, 2), keepdims=True)
        mean = rows.T @ turns.reshape(-1, n_axes)
        consensus, previous = mean / np.linalg.norm(mean), consensus
        if np.abs(consensus - previous).max() < _TOLERANCE:
            break
    return upright(consensus)


def upright(consensus: np.ndarray) -> np.ndarray:
    """Along its principal axes, so that how the specimens lay changes no coordinate."""
    axes = np.linalg.eigh(consensus.T @ consensus)[1][:, ::-1]
    axes = axes * np.where(np.log(np.arange(len(consensus)) + 1.5) @ consensus @ axes < 0, -1, 1)
    axes[:, -1] *= np.sign(np.linalg.det(axes))
    return consensus @ axes


def project(aligned: np.ndarray, consensus: np.ndarray) -> np.ndarray:
    """Onto the plane that touches the sphere of shapes at the consensus."""
    return aligned + (1 - np.tensordot(aligned, consensus, 2))[..., None, None] * consensus


def tangent_of(points: np.ndarray, consensus: np.ndarray) -> np.ndarray:
    return project(rotate_onto(to_unit(points)[0], consensus), consensus)


def angles(units: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Procrustes distances as angles (rho). Chords keep their precision where arccosines would lose it."""
    chords = np.linalg.norm(rotate_onto(units, other) - other, axis=(-2, -1))
    return 2 * np.arcsin(chords / 2)
