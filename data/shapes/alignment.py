"""Generalised Procrustes analysis, and the aligned shapes that every later analysis takes."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.shapes import geometry, screening, splines
from phylocause.data.shapes.landmarks import Landmarks, Specimens, as_landmarks
from phylocause.data.shapes.ordination import Ordination, pca
from phylocause.data.shapes.sliding import Sliding, read_sliding
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.files import Savable

MOST_PAIRWISE = 10_000
_DISTANCES: dict[str, Any] = {"rho": lambda rho: rho, "partial": lambda rho: 2 * np.sin(rho / 2), "full": np.sin}


@dataclass(frozen=True, eq=False)
class Recipe:
    """How specimens were aligned, so that others can be aligned alike."""

    consensus: np.ndarray
    complete: np.ndarray | None = None  # the reference for missing points, if not the consensus
    sliding: Sliding | None = None
    references: np.ndarray | None = None  # of each round of sliding
    reflect: bool = False

    def apply(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tangent coordinates and centroid sizes."""
        unslid = self.consensus if self.references is None else self.references[0]
        if np.isnan(points).any():
            points = splines.fill_missing(points, unslid if self.complete is None else self.complete)
        units, sizes = geometry.to_unit(points)
        if self.reflect:
            units = np.where(screening.mirrored(units, unslid)[:, None, None], screening.mirror(units), units)
        if self.sliding:
            units = self.sliding.settle(units, self.references)[0]
        return geometry.project(geometry.rotate_onto(units, self.consensus), self.consensus), sizes


@dataclass(frozen=True, eq=False, repr=False)
class Warps(Savable):
    """Partial warps and the uniform component, which together hold all the variation in shape.

    Attributes:
        eigenvalues: Each warp's bending energy, largest (most local) first.
        partial: Unweighted scores, as [specimen, warp, axis].
        uniform: Scores on shears and then stretches: 2 columns in 2D, and 5 in 3D.
    """

    eigenvalues: np.ndarray
    partial: np.ndarray
    uniform: np.ndarray

    def __repr__(self) -> str:
        return f"{len(self.eigenvalues)} partial warps, and the uniform part, of {len(self.uniform):,} specimens"

    @property
    def bending_energy(self) -> np.ndarray:
        return (self.partial**2).sum(axis=2) @ self.eigenvalues

    @property
    def scores(self) -> pd.DataFrame:
        n, n_warps, n_axes = self.partial.shape
        names = [f"PW{warp + 1}{axis}" for warp in range(n_warps) for axis in "XYZ"[:n_axes]]
        names += [f"U{number + 1}" for number in range(self.uniform.shape[1])]
        return pd.DataFrame(np.hstack([self.partial.reshape(n, -1), self.uniform]), columns=names)


@dataclass(frozen=True, eq=False, repr=False)
class FullFit(Savable):
    """A full Procrustes analysis, which also rescales each specimen to lie nearest to the consensus.

    Attributes:
        coordinates: The fits, whose centroid size is cos(rho).
        rho: Each specimen's distance from the consensus, as an angle.
    """

    coordinates: np.ndarray
    consensus: np.ndarray
    rho: pd.Series

    def pca(self) -> Ordination:
        return pca(self.coordinates, self.rho.index)

    def __repr__(self) -> str:
        return f"Full Procrustes fits of {len(self.rho):,} specimens: RMS rho is {np.sqrt((self.rho**2).mean()):.4g}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shapes(Savable, Specimens):
    """Aligned specimens. `coordinates` lie in the plane that is tangent to the space of shapes at the consensus.

    Attributes:
        centroid_size: In the units of the scale; NaN where a specimen lacks the scale that others have.
        raw: The landmarks that were aligned.
        removed: The predictors whose estimated effects standardising took out, as [specimen, predictor].
    """

    centroid_size: np.ndarray
    recipe: Recipe
    raw: Landmarks
    removed: np.ndarray | None = None

    @property
    def consensus(self) -> np.ndarray:
        return self.recipe.consensus

    @property
    def landmarks(self) -> Landmarks:
        """What was aligned, with any columns that were added since."""
        return dataclasses.replace(self.raw, table=self.table)

    @property
    def dimension(self) -> int:
        return geometry.dimension(*self.consensus.shape)

    @property
    def aligned(self) -> np.ndarray:
        """The specimens at centroid size 1, before their projection."""
        squares = ((self.coordinates - self.consensus) ** 2).sum(axis=(1, 2), keepdims=True)
        return self.coordinates + (np.sqrt((1 - squares).clip(0)) - 1) * self.consensus

    @cached_property
    def order(self) -> np.ndarray:
        """An order that depends on the shapes alone, so that random resamples do not depend on that of the file."""
        return np.argsort(((self.coordinates - self.consensus) ** 2).sum(axis=(1, 2)), kind="stable")

    def pca(self) -> Ordination:
        return pca(self.coordinates, self.table.index)

    def full(self) -> FullFit:
        units = geometry.to_unit(self.aligned)[0]
        consensus = geometry.find_consensus(units, rescale=True)
        rho = geometry.angles(units, consensus)
        fits = geometry.rotate_onto(units, consensus) * np.cos(rho)[:, None, None]
        return FullFit(fits, consensus, pd.Series(rho, self.table.index, name="rho"))

    def warps(self) -> Warps:
        eigenvalues, vectors = splines.principal_warps(self.consensus)
        differences = self.coordinates - self.consensus
        uniform = np.tensordot(differences, splines.uniform_directions(self.consensus), ([1, 2], [1, 2]))
        return Warps(eigenvalues, vectors.T @ differences, uniform)

    def distances(self, kind: str = "tangent") -> pd.DataFrame:
        """Between all pairs: "tangent" (Euclidean), or with each pair rotated anew, "rho", "partial" or "full"."""
        if kind != "tangent" and kind not in _DISTANCES:
            raise InputError(f"There is no distance '{kind}'. Choose from {listing(['tangent', *_DISTANCES])}.")
        if len(self) > MOST_PAIRWISE:
            raise InputError(f"Pairwise distances are limited to {MOST_PAIRWISE:,} specimens. Take a subset.")
        from scipy.spatial.distance import pdist, squareform

        if kind == "tangent":
            pairs = pdist(self.coordinates.reshape(len(self), -1))
        else:
            units = geometry.to_unit(self.aligned)[0]
            pairs = _DISTANCES[kind](np.concatenate([geometry.angles(units[i + 1 :], u) for i, u in enumerate(units)]))
        return pd.DataFrame(squareform(pairs), self.table.index, self.table.index)

    def suspects(self) -> pd.DataFrame:
        """Specimens that look mirrored or have two points swapped, with their distances from the consensus."""
        found = pd.DataFrame(screening.find_suspects(self.aligned, self.consensus), columns=screening.Suspect._fields)
        return found.set_index(self.table.index[found.pop("row").to_numpy(int)])

    def align(self, landmarks: Any) -> "Shapes":
        """New specimens, aligned to this consensus, which they do not change."""
        new = as_landmarks(landmarks)
        if new.coordinates.shape[1:] != self.consensus.shape:
            (p, k), (own_p, own_k) = self.consensus.shape, new.coordinates.shape[1:]
            raise InputError(f"'{new.names[0]}' has {own_p} points in {own_k}D, but the consensus has {p} in {k}D.")
        notes = _check_points(new)
        shapes = _shapes(new, self.recipe, *self.recipe.apply(new.coordinates))
        if (marks := screening.mirrored(shapes.aligned, self.consensus)).any():
            notes.append(_mirror_note(new.table.index[marks]))
        return shapes.noted(*notes)

    def subset(self, specimens: Any = None, *, where: Mapping[str, Any] | None = None) -> "Shapes":
        """Some specimens, in the same alignment. To align them afresh, pass the result to `pc.procrustes`."""
        keep = self.rows(specimens, where)
        raw, coordinates, sizes = self.landmarks.subset(keep), self.coordinates[keep], self.centroid_size[keep]
        removed = None if self.removed is None else self.removed[keep]
        return dataclasses.replace(
            self, coordinates=coordinates, table=raw.table, centroid_size=sizes, raw=raw, removed=removed
        )

    def means(self, by: str) -> "Shapes":
        """A mean shape for each level of a column, with its geometric mean size and its constant columns."""
        groups = self.groups(by)
        if groups.isna().any():
            raise InputError(f"Specimen {listing(self.table.index[groups.isna()])} has no '{by}'. Fill it in.")
        rows = self.table.groupby(np.asarray(groups))
        table = rows.first().loc[:, rows.nunique().max() <= 1].rename_axis("specimen")
        weights = (groups.codes == np.arange(len(table))[:, None]) / np.bincount(groups.codes)[:, None]
        coordinates = np.tensordot(weights, self.coordinates, 1)
        sizes = np.exp(pd.Series(np.log(self.centroid_size)).groupby(groups.codes).mean().to_numpy())
        return self.replaced(coordinates, sizes, table)

    def replaced(
        self, coordinates: np.ndarray, sizes: np.ndarray, table: pd.DataFrame, removed: np.ndarray | None = None
    ) -> "Shapes":
        """Other shapes in this tangent plane. They stand for their own raw landmarks."""
        points, unscaled = (
            coordinates * np.nan_to_num(sizes, nan=1.0)[:, None, None],
            tuple(table.index[np.isnan(sizes)]),
        )
        raw = Landmarks(
            coordinates=points, table=table, wireframe=self.wireframe, source=self.source, unscaled=unscaled
        )
        return dataclasses.replace(
            self, coordinates=coordinates, centroid_size=sizes, table=table, raw=raw, removed=removed
        )

    def to_frame(self) -> pd.DataFrame:
        frame = super().to_frame().drop(columns="centroid_size", errors="ignore")
        frame.insert(0, "centroid_size", self.centroid_size)
        return frame


def procrustes(
    landmarks: Any,
    *,
    slide: str | None = None,
    sliders: Any = None,
    surfaces: Iterable[int] | None = None,
    recenter: bool = True,
    reflect: bool = False,
) -> Shapes:
    """Centre each specimen, scale it to centroid size 1, rotate it onto the mean, and project it to the tangent plane.

    Missing points are estimated by a thin-plate spline from the complete specimens' mean.

    Args:
        landmarks: From `pc.read_landmarks`, or an array [specimen, point, axis].
        slide: What semilandmarks minimise: "bending_energy" (the default where any are given) or "procrustes".
        sliders: Rows of (before, slider, after), numbered from 1, or their file. By default, the curves that were read.
        surfaces: Points that slide in the plane of their nearest neighbours.
        recenter: Whether to centre and scale specimens again after each round of sliding. False gives geomorph's
            results, in which the spacing of the digitised points survives as position.
        reflect: Whether to flip specimens that are mirror images of the majority.

    Example:
        >>> import phylocause as pc
        >>> triangles = [[(0, 0), (4, 0), (0, 3)], [(1, 1), (1, 9), (-5, 1)], [(0, 0), (2, 0), (1, 2)]]
        >>> shapes = pc.procrustes(triangles)  # the second is the first, moved, turned and doubled
        >>> shapes.centroid_size.round(3).tolist()
        [4.082, 8.165, 2.16]
        >>> shapes.distances().iloc[0].round(3).tolist()
        [0.0, 0.0, 0.296]
    """
    raw = as_landmarks(landmarks)
    notes, sliding = _check_points(raw), None
    if slide or sliders is not None or surfaces is not None:
        sliders = raw.sliders if sliders is None else sliders
        sliding = read_sliding(slide, sliders, surfaces, raw.coordinates.shape, recenter)
    elif len(raw.sliders):
        notes.append("The points of curves were treated as fixed. To let them slide, use slide='bending_energy'.")
    recipe, aligned, sizes, flipped = fit_recipe(raw.coordinates, raw.names, sliding, reflect)
    if flipped.any():
        notes.append(f"Mirror images were reflected: {listing(raw.table.index[flipped])}.")
    suspects = screening.find_suspects(aligned, recipe.consensus)
    if rows := [suspect.row for suspect in suspects if not suspect.points]:
        notes.append(_mirror_note(raw.table.index[rows]))
    if swaps := [f"{s.points[0]} and {s.points[1]} of '{raw.table.index[s.row]}'" for s in suspects if s.points]:
        notes.append(f"Points look swapped: {'; '.join(swaps[:5])}. Check them; shapes.suspects() lists all.")
    return _shapes(raw, recipe, geometry.project(aligned, recipe.consensus), sizes).noted(*notes)


def fit_recipe(
    points: np.ndarray, names: list[str], sliding: Sliding | None, reflect: bool
) -> tuple[Recipe, np.ndarray, np.ndarray, np.ndarray]:
    """The recipe, the aligned specimens, their sizes, and which were reflected."""
    complete = references = None
    if np.isnan(points).any():
        complete = splines.missing_reference(points, names)
        points = splines.fill_missing(points, complete)
    units, sizes = geometry.to_unit(points)
    flipped = np.zeros(len(units), bool)
    if reflect:
        consensus = geometry.find_consensus(units)
        flipped = screening.mirrored_minority(geometry.rotate_onto(units, consensus), consensus)
        units[flipped] = screening.mirror(units[flipped])
    if sliding:
        units, references = sliding.settle(units)
    consensus = geometry.find_consensus(units)
    return (
        Recipe(consensus, complete, sliding, references, reflect),
        geometry.rotate_onto(units, consensus),
        sizes,
        flipped,
    )


def as_shapes(given: Any) -> Shapes:
    return given if isinstance(given, Shapes) else procrustes(given)


def estimate_missing(landmarks: Any) -> Landmarks:
    """The landmarks with each missing point estimated, in its specimen's own position and units."""
    raw = as_landmarks(landmarks)
    notes, reference = _check_points(raw), splines.missing_reference(raw.coordinates, raw.names)
    return dataclasses.replace(raw, coordinates=splines.fill_missing(raw.coordinates, reference)).noted(*notes)


def _shapes(raw: Landmarks, recipe: Recipe, coordinates: np.ndarray, sizes: np.ndarray) -> Shapes:
    shared = {name: getattr(raw, name) for name in ("table", "wireframe", "source", "notes")}
    # Shapes that were written after alignment have lost their sizes, except in this column.
    if (
        "centroid_size" in raw.table
        and raw.table["centroid_size"].dtype.kind in "fi"
        and np.allclose(sizes, 1, atol=0.1)
    ):
        sizes = raw.table["centroid_size"].to_numpy(float)
    sizes = np.where(raw.table.index.isin(raw.unscaled), np.nan, sizes) if raw.unscaled else sizes
    return Shapes(coordinates=coordinates, centroid_size=sizes, recipe=recipe, raw=raw, **shared)


def _mirror_note(names: Iterable[str]) -> str:
    return f"These look like mirror images of the rest: {listing(names)}. If so, use reflect=True (--reflect)."


def _check_points(raw: Landmarks) -> list[str]:
    points, names = raw.coordinates, raw.table.index
    notes, (_, n_points, n_axes) = [], points.shape
    if not np.isfinite(points).all():
        if (infinite := np.isinf(points).any(axis=(1, 2))).any():
            raise InputError(f"Specimen {listing(names[infinite])} has an infinite coordinate. Correct it.")
        gaps = np.isnan(points).any(axis=2).sum(axis=1)
        if (few := n_points - gaps <= n_axes).any():
            raise InputError(f"Specimen {listing(names[few])} has under {n_axes + 1} points, too few. Leave it out.")
        notes.append(
            f"{gaps.sum():,} missing point(s) were estimated by thin-plate spline, in {listing(names[gaps > 0])}."
        )
        points = np.where(np.isnan(points), np.nanmean(points, axis=1, keepdims=True), points)
    flat = points.reshape(len(points), -1)
    extent = np.abs(flat - np.tile(points[:, 0], n_points)).max(axis=1)
    if (collapsed := extent <= 1e-12 * np.abs(points[:, 0]).max(axis=1)).any():
        raise InputError(
            f"All points of specimen {listing(names[collapsed])} coincide, so it has no shape. Digitise it again, or "
            "leave it out."
        )
    return notes
