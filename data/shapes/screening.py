"""Specimens that look mirrored, or as if two of their points were swapped."""

from typing import NamedTuple

import numpy as np

from phylocause.data.shapes import geometry

# The repair must remove this share of a specimen's squared distance from the consensus.
_MIRROR_SHARE, _SWAP_SHARE = 0.5, 0.1
# Both points of a swap lie at least this many times as far from their places as those points usually do.
_STRAY = 4.0
_MOST_CANDIDATES = 20


class Suspect(NamedTuple):
    row: int
    problem: str  # "mirrored" or "swapped"
    points: tuple[int, ...]  # numbered from 1
    distance: float
    repaired_distance: float


def mirrored(units: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Marks those whose mirror image fits the reference far better."""
    cross = units.swapaxes(1, 2) @ reference
    marks = np.linalg.det(cross) < 0
    if marks.any():
        values = np.linalg.svd(cross[marks], compute_uv=False)
        reflected = 1 - values.sum(axis=1)
        marks[marks] = reflected < (1 - _MIRROR_SHARE) * (reflected + 2 * values[:, -1])
    return marks


def mirrored_minority(units: np.ndarray, consensus: np.ndarray) -> np.ndarray:
    """Many mirror images flatten the consensus, so the specimen nearest to it is the judge of handedness."""
    fits = np.tensordot(units, consensus, 2)
    marks = mirrored(units, units[np.argmax(fits)])
    return marks if 2 * marks.sum() <= len(marks) else ~marks


def mirror(points: np.ndarray) -> np.ndarray:
    return points * np.where(np.arange(points.shape[-1]), 1, -1)


def find_suspects(aligned: np.ndarray, consensus: np.ndarray) -> list[Suspect]:
    marks = mirrored_minority(aligned, consensus)
    if marks.any():
        consensus = geometry.find_consensus(aligned[~marks])
        aligned = geometry.rotate_onto(aligned, consensus)

    def suspect(row: int, problem: str, points: tuple[int, ...], repaired: np.ndarray) -> Suspect:
        return Suspect(row, problem, points, *geometry.angles(np.array([aligned[row], repaired]), consensus).tolist())

    found = [suspect(row, "mirrored", (), mirror(aligned[row])) for row in np.flatnonzero(marks).tolist()]
    differences = aligned - consensus
    squares = np.einsum("npk,npk->np", differences, differences)
    usual = np.partition(squares[~marks], (~marks).sum() // 2, axis=0)[(~marks).sum() // 2]
    strays = squares > _STRAY**2 * usual + 1e-20
    for row in np.flatnonzero((strays.sum(axis=1) > 1) & ~marks).tolist():
        points = np.flatnonzero(strays[row])
        points = points[np.argsort(-squares[row, points])[:_MOST_CANDIDATES]]
        own, places = aligned[row, points], consensus[points]
        gains = -np.einsum("abk,abk->ab", own[:, None] - own, places[:, None] - places)
        pair = np.sort(points[list(np.unravel_index(gains.argmax(), gains.shape))])
        if gains.max() > 0:
            repaired = aligned[row].copy()
            repaired[pair] = repaired[pair[::-1]]
            swap = suspect(row, "swapped", tuple((pair + 1).tolist()), repaired)
            found += [swap] * (swap.repaired_distance**2 < (1 - _SWAP_SHARE) * swap.distance**2)
    return found
