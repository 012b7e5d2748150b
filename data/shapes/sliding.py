"""Semilandmarks, which slide along their curve or surface towards a reference (Gunz, Mitteroecker & Bookstein 2005)."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from phylocause.data.shapes import geometry
from phylocause.data.shapes.formats.sliders import read_sliders
from phylocause.data.shapes.landmarks import point_indices
from phylocause.data.shapes.splines import bending_energy_matrix
from phylocause.graphs.errors import InputError

CRITERIA = ("bending_energy", "procrustes")
# Points move along straight tangents, so further rounds would carry them off their curves.
ROUNDS = 5
_NEIGHBOURS = 5


@dataclass(frozen=True, eq=False)
class Sliding:
    criterion: str
    curves: np.ndarray  # rows of (before, slider, after), from 0
    surfaces: np.ndarray
    recenter: bool = True

    def step(self, aligned: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Subtract T (T'KT)^-1 T'K d, for tangents T, the criterion's matrix K and the difference d."""
        moving, tangents = self._tangents(aligned, reference)
        differences, slid = aligned - reference, aligned.copy()
        if self.criterion == "procrustes":
            amounts = np.einsum("nsk,nsk->ns", tangents, differences[:, moving])
        else:
            energy = bending_energy_matrix(reference)[moving]
            # A trace of the Procrustes criterion settles slides that cost no bending, such as along a straight line.
            among = energy[:, moving] + 1e-12 * np.abs(energy).max() * np.eye(len(moving))
            pulls = np.einsum("nsk,nsk->ns", tangents, energy @ differences)
            idle = ~tangents.any(axis=2)
            amounts = np.array(
                [
                    np.linalg.solve(among * (own @ own.T) + np.diag(still), pull)
                    for own, pull, still in zip(tangents, pulls, idle, strict=True)
                ]
            )
        np.subtract.at(slid.swapaxes(0, 1), moving, (amounts[..., None] * tangents).swapaxes(0, 1))
        return slid

    def _tangents(self, aligned: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The point that each tangent moves, and unit tangents [specimen, tangent, axis]."""
        chords = aligned[:, self.curves[:, 2]] - aligned[:, self.curves[:, 0]]
        tangents = [chords / np.maximum(np.linalg.norm(chords, axis=2, keepdims=True), 1e-300)]
        if len(self.surfaces):
            gaps = np.linalg.norm(reference[self.surfaces, None] - reference, axis=2)
            patches = aligned[:, np.argsort(gaps, axis=1)[:, :_NEIGHBOURS]]
            patches = patches - patches.mean(axis=2, keepdims=True)
            planes = np.linalg.eigh(patches.swapaxes(2, 3) @ patches)[1]
            tangents += [planes[..., 2], planes[..., 1]]
        return np.concatenate([self.curves[:, 1], self.surfaces, self.surfaces]), np.concatenate(tangents, axis=1)

    def settle(self, units: np.ndarray, references: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Slide and realign in rounds. Gives each round's reference too, to treat new specimens alike."""
        used = []
        for number in range(ROUNDS):
            used.append(geometry.find_consensus(units) if references is None else references[number])
            units = self.step(geometry.rotate_onto(units, used[-1]), used[-1])
            units = geometry.to_unit(units)[0] if self.recenter else units
        return units, np.array(used)


def read_sliding(
    criterion: str | None, sliders: Any, surfaces: Any, shape: tuple[int, ...], recenter: bool = True
) -> Sliding:
    name = str(CRITERIA[0] if criterion in (None, True) else criterion).lower().replace(" ", "_")
    if name not in CRITERIA:
        raise InputError(f"`slide` must be 'bending_energy' or 'procrustes', not {criterion!r}.")
    curves = point_indices(
        read_sliders(sliders) if isinstance(sliders, str | os.PathLike) else sliders, shape[1], "sliders"
    )
    patches = np.unique(point_indices([] if surfaces is None else surfaces, shape[1], "surfaces"))
    if curves.ndim != 2 or curves.shape[1] != 3 or (np.diff(np.sort(curves, axis=1)) == 0).any():
        raise InputError("`sliders` needs a row of three different points for each: before, slider and after.")
    moving = np.concatenate([curves[:, 1], patches])
    if not len(moving):
        raise InputError("Nothing can slide: the file has no curves. Give `sliders` or `surfaces`.")
    if len(np.unique(moving)) < len(moving):
        raise InputError(f"Point {np.bincount(moving).argmax() + 1} is listed as sliding twice. Keep one of those.")
    if len(patches) and shape[2] == 2:
        raise InputError("Only points in 3D can slide on a surface. Use `sliders` for curves.")
    return Sliding(name, curves, patches, recenter)
