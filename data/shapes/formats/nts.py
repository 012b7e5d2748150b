"""NTSYS matrices, with a specimen in each row, or one specimen with a point in each row."""

import re

import numpy as np

from phylocause.data.shapes.formats.records import CUT_SHORT, Content, Record, cells_of, filled_lines, numbers
from phylocause.graphs.errors import InputError

# Rows and their labels, columns and theirs, whether values are missing and their code, and the dimensions.
HEADER = re.compile(
    r"1\s+(\d{1,9})([LBE]?)\s+(\d{1,9})(L?)\s+([01])\b(?:\s+(?!dim)(\S+))?\s*(?:dim *= *([23]))?", re.IGNORECASE
)


def data_lines(text: str) -> list[str]:
    return [line for line in filled_lines(text) if line[0] not in "\"'"]


def read_nts(text: str, file: str, dimensions: int | None) -> Content:
    first, *lines = data_lines(text) or [""]
    if not (header := HEADER.match(first)):
        raise InputError(f"'{file}' does not start as an NTS file does, with a line such as '1 40L 24 0 dim=2'.")
    n_rows, row_labels, n_columns = int(header[1]), header[2].upper(), int(header[3])
    cells, wanted = " ".join(lines).split(), n_rows * (n_columns + bool(row_labels)) + n_columns * bool(header[4])
    # Programs also write commas between numbers, and labels with spaces in them, each on its own line.
    for own in (0, n_rows * (row_labels == "L")):
        if len(cells) != wanted:
            other = [*lines[:own], *(cell for line in lines[own:] for cell in cells_of(line))]
            is_labelled = all(re.search(r"[^\d\s.,;eE+-]", line) for line in lines[:own])
            cells = other if len(other) == wanted and is_labelled else cells
    names, start = (cells[:n_rows], n_rows) if row_labels == "L" else ([], 0)
    cells = cells[start + n_columns * bool(header[4]) :]
    width = n_columns + (row_labels in ("B", "E"))
    if width > n_columns:
        labels = slice(0 if row_labels == "B" else n_columns, None, width)
        names = cells[labels]
    if len(cells) != n_rows * width or not cells:
        last = len(cells) // max(width, 1)
        name = f"'{names[last]}'" if last < len(names) else f"number {last + 1}"
        fault = f"ends within specimen {name}. {CUT_SHORT}" if last < n_rows else "has more. Correct its header."
        raise InputError(f"'{file}' announces {n_rows} rows of {n_columns} numbers, but {fault}")
    if width > n_columns:
        del cells[labels]
    rows = [
        numbers(cells[row * n_columns : (row + 1) * n_columns], f"In '{file}', row {row + 1}") for row in range(n_rows)
    ]
    values = np.array(rows)
    if header[5] == "1" and header[6]:
        values[values == numbers([header[6]], f"The header of '{file}'")[0]] = np.nan
    if n_columns in (2, 3):
        return Content([Record("", values, point_names=tuple(names))])
    points = values.reshape(n_rows, -1, axes_of(n_columns, int(header[7] or 0) or dimensions, f"'{file}'"))
    return Content([Record(name, own) for name, own in zip(names or [""] * n_rows, points, strict=True)])


def axes_of(n_columns: int, stated: int | None, where: str) -> int:
    """The dimensions of points whose coordinates follow one another."""
    fitting = [axes for axes in ([stated] if stated else [2, 3]) if n_columns % axes == 0]
    if len(fitting) != 1:
        fix = "Say whether they are 2D or 3D, with dimensions= (--dimensions)." if fitting else "Check the columns."
        raise InputError(f"The {n_columns} coordinates in each row of {where} do not settle its points. {fix}")
    return fitting[0]
