"""What every reader gives, and the reading of rows of numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phylocause.data.cells import is_missing
from phylocause.data.numerals import number
from phylocause.graphs.errors import InputError

CUT_SHORT = "The file may have been cut short: save or download it again."
_POINT_BETWEEN_COMMAS = re.compile(r"\.\d*,|,\s|,-|,\d*[.,]")


@dataclass
class Record:
    """One specimen."""

    name: str
    points: np.ndarray
    labels: dict[str, Any] = field(default_factory=dict)
    scale: float | None = None
    curves: tuple[int, ...] = ()  # the lengths of the runs that end `points`
    point_names: tuple[str, ...] = ()


@dataclass
class Content:
    records: list[Record]
    wireframe: np.ndarray | None = None
    notes: tuple[str, ...] = ()


def filled_lines(text: str) -> list[str]:
    """A spreadsheet pads short rows with its separator."""
    return [line for raw in text.splitlines() if (line := raw.strip(" \t,;\ufeff\x1a\xa0"))]


def cells_of(line: str) -> list[str]:
    """A comma between spaces or tabs is a decimal mark; elsewhere it separates."""
    cells = line.replace(";", " ").split()
    return line.replace(",", " ").split() if len(cells) == 1 or _POINT_BETWEEN_COMMAS.search(line) else cells


def numbers(cells: Sequence[str], where: str) -> np.ndarray:
    try:
        return np.array(cells, float)
    except ValueError:
        return np.array([_number(cell.strip('"'), where) for cell in cells])


def _number(cell: str, where: str) -> float:
    value = np.nan if is_missing(cell) else number(cell.replace(",", "."), ".")
    if value is None:
        raise InputError(f"{where} has '{cell[:40]}' in place of a coordinate. Correct it, or write NA if missing.")
    return value


def point_rows(lines: Sequence[str], where: str) -> np.ndarray:
    """A point from each line."""
    if not lines:
        return np.zeros((0, 0))
    try:
        points = np.loadtxt(lines, comments=None, ndmin=2)
    except ValueError:
        rows = list(map(cells_of, lines))
        values, width = numbers([cell for row in rows for cell in row], where), max(map(len, rows))
        if short := [place for place, row in enumerate(rows) if len(row) < width]:
            raise InputError(f"{where} has too few coordinates for point {short[0] + 1}. {CUT_SHORT}") from None
        points = values.reshape(-1, width)
    if points.shape[1] not in (2, 3):
        raise InputError(f"{where} has {points.shape[1]} numbers in a row, where a point has 2 or 3. Correct them.")
    return points


def count(text: str, where: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise InputError(f"{where} must be a whole number, not '{text[:40]}'.")
    return int(text)
