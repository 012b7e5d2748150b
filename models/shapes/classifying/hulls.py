"""Convex hulls in the plane of two components."""

import numpy as np
from scipy.spatial import ConvexHull, QhullError


def outline(points: np.ndarray) -> np.ndarray:
    """The hull's corners, anticlockwise. Points in a line are their own outline."""
    try:
        return points[ConvexHull(points).vertices]
    except QhullError:
        return points


def is_inside(points: np.ndarray, members: np.ndarray) -> np.ndarray:
    """A hull without an area holds nothing."""
    try:
        faces = ConvexHull(members).equations
    except QhullError:
        return np.zeros(len(points), bool)
    return (points @ faces[:, :2].T + faces[:, 2] <= 1e-12).all(axis=1)


def hull_accuracy(points: np.ndarray, codes: np.ndarray) -> float:
    """The share of specimens that lie in no other group's hull."""
    overlaps = [is_inside(points, points[codes == code]) & (codes != code) for code in np.unique(codes)]
    return float(1 - np.any(overlaps, axis=0).mean())
