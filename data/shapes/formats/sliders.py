"""A table of semilandmarks, each with the points before and after it."""

from phylocause.data.cells import cell_text, is_missing
from phylocause.data.files import FilePath, file_name
from phylocause.data.grids import read_grid
from phylocause.data.numerals import number
from phylocause.graphs.errors import InputError

_HEADERS = ("before", "slid", "after")
_RULE = "three numbers of points: before, slider, after"


def read_sliders(path: FilePath) -> list[list[float]]:
    grid, name = read_grid(path, _is_number), file_name(path)
    rows = [list(map(cell_text, row.cells)) for row in grid.rows]
    start = next((place for place, row in enumerate(rows) if _is_data(row)), len(rows))
    above = rows[:start]
    if rows[start : start + 1] == [["1", str(len(rows) - start - 1), "3", "0"]]:  # tpsUtil writes an NTS matrix
        above, start = [], start + 1
    columns = _columns(above, rows[start:])
    if len(columns) != 3:
        raise InputError(f"'{name}' has {len(columns)} columns of numbers. Keep {_RULE}, or head them so.")
    sliders = []
    for row, (line, _) in zip(rows[start:], grid.rows[start:], strict=True):
        points = [own for column in columns if column < len(row) and (own := number(row[column], ".")) is not None]
        if len(points) == 3:
            sliders.append(points)
        elif any(map(_is_number, row)):
            raise InputError(f"Line {line} of '{name}' needs {_RULE}.")
    return sliders


def _is_number(cell: str) -> bool:
    return number(cell, ".") is not None


def _is_data(row: list[str]) -> bool:
    filled = [cell for cell in row if not is_missing(cell)]
    return 0 < sum(map(_is_number, filled)) >= min(len(filled), 2)


def _columns(above: list[list[str]], body: list[list[str]]) -> list[int]:
    """Those that are headed as such, or else all that hold numbers, less the row numbers that R gives no header."""
    columns = sorted({column for row in body for column, cell in enumerate(row) if _is_number(cell)})
    headers = [[""] * (len(row) == len(body[0]) - 1) + row for row in above] if body else []
    for header in headers:
        named = [[own for own, cell in enumerate(header) if cell.lower().startswith(word)] for word in _HEADERS]
        if all(len(own) == 1 for own in named):
            return [own for [own] in named]
    return columns[1:] if len(columns) == 4 and headers and not headers[-1][0] else columns
