"""Specimens as TPS or CSV."""

from pathlib import Path

import numpy as np

from phylocause.data.shapes.landmarks import SIZE_KNOWN, Specimens
from phylocause.files import FilePath, replacing, write_csv
from phylocause.graphs.errors import InputError


def write_landmarks(specimens: Specimens, path: FilePath) -> Path:
    """Write landmarks or aligned shapes as TPS, or with their table as CSV, as the name's ending says."""
    if not isinstance(specimens, Specimens):
        raise InputError("Give the landmarks first, from pc.read_landmarks or pc.procrustes, and then the path.")
    ending = Path(path).suffix.lower()
    if ending == ".csv":
        frame = specimens.to_frame().rename(columns={"specimen": "specimen_in_table"})
        if unscaled := getattr(specimens, "unscaled", ()):
            frame[SIZE_KNOWN] = np.where(frame.index.isin(unscaled), "no", "yes")
        write_csv(frame.reset_index(names="specimen"), path)
    elif ending == ".tps":
        with replacing(path) as scratch:
            scratch.write_text(_tps(specimens), encoding="utf-8")
    else:
        raise InputError(f"Cannot tell the format of '{path}'. End the name with .tps or .csv.")
    return Path(path)


def _tps(specimens: Specimens) -> str:
    """Coordinates are already scaled, so a scale of 1 only marks the specimens whose size is known."""
    _, n_points, n_axes = specimens.coordinates.shape
    unscaled, curves = getattr(specimens, "unscaled", ()), _curves(specimens)
    n_fixed, lines = n_points - sum(curves), []
    for name, points in zip(specimens.names, specimens.coordinates, strict=True):
        rows = [" ".join(map(repr, point)).replace("nan", "NA") for point in points.tolist()]
        lines += [f"LM{'3' * (n_axes == 3)}={n_fixed}", *rows[:n_fixed], *[f"CURVES={len(curves)}"] * bool(curves)]
        for length, end in zip(curves, n_fixed + np.cumsum(curves, dtype=int), strict=True):
            lines += [f"POINTS={length}", *rows[end - length : end]]
        lines += [f"ID={' '.join(name.split())}", *["SCALE=1"] * (bool(unscaled) and name not in unscaled)]
    return "\n".join([*lines, ""])


def _curves(specimens: Specimens) -> list[int]:
    """The lengths of the runs of sliders, if with their ends they make up the last points, as TPS requires."""
    sliders = getattr(specimens, "sliders", np.zeros((0, 3)))[:, 1]
    runs = np.split(sliders, np.flatnonzero(np.diff(sliders) > 1) + 1) if len(sliders) else []
    lengths = [len(run) + 2 for run in runs]
    return lengths if runs and sliders[0] - 2 + sum(lengths) == specimens.coordinates.shape[1] else []
