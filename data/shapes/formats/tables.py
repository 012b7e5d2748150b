"""Tables with a row for each specimen (x1, y1, x2, ...) or for each point (specimen, point, x, y)."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from phylocause.data.cells import as_number, cell_text, is_missing, read_columns
from phylocause.data.files import FilePath, file_name
from phylocause.data.grids import read_grid
from phylocause.data.numerals import number
from phylocause.data.shapes.formats.nts import axes_of
from phylocause.data.shapes.formats.records import CUT_SHORT, Content, Record
from phylocause.data.tables import ROW_NAMES, Table, read_table
from phylocause.graphs.errors import InputError, listing

_AXIS_FIRST = re.compile(r"(?P<axis>[xyz])(?:[ ._-]*(?P<point>\d+)|[ ._-]+(?P<name>\S.*))")
_AXIS_LAST = re.compile(r"(?:(?P<point>.{0,200}\d)[ ._-]*|(?P<name>.{1,200}?)[ ._-]+)(?P<axis>[xyz])")
_UNIT = re.compile(r"\s*[(\[](?:[mc\xb5\u03bcu]?m|px|pixels?)[)\]]$")
_COUNTED = re.compile(r"(?:raw|proc)?coord\w*?\d+|v\d+")
_SPECIMEN = re.compile(r"(?:specimen|individual|ind|sample)(?:[ ._]?(?:id|name|no))?|id|name|file(?:name)?")
_SUMMARIES = ("total", "totals", "sum", "mean", "average", "consensus")
_POINT = re.compile(r"(?:landmark|point|lm)(?:[ ._]?(?:id|name|no|number))?|label")


def read_coordinate_file(path: FilePath, dimensions: int | None, sheet: str | int | None) -> Content:
    def is_number(text: str) -> bool:
        return number(text, ".") is not None or number(text, ",") is not None

    def names_nothing(_: str) -> bool:
        return False

    grid = read_grid(path, names_nothing, sheet)
    first = [cell_text(cell) for cell in grid.rows[0].cells] if grid.rows else []
    if len(grid.rows) > 1 and len(grid.rows[-1].cells) < min(len(row.cells) for row in grid.rows[-3:-1]) > 2:
        last = grid.rows[-1]
        raise InputError(f"In '{file_name(path)}', the last row, of '{last.cells[0]}', ends early. {CUT_SHORT}")
    if len(first) < 2 or not all(is_number(text) or is_missing(text) for text in first[1:]) or not any(first[1:]):
        return read_coordinate_table(read_table(path, names_nothing, sheet), dimensions)
    if odd := [row.line for row in grid.rows if len(row.cells) != len(first)]:
        raise InputError(f"Line {odd[0]} of '{file_name(path)}' does not have {len(first)} cells. {CUT_SHORT}")
    leading = [cell_text(row.cells[0]) for row in grid.rows]
    is_counter = min(len(leading), len(first)) > 2 and any(
        leading == [str(start + place) for place in range(len(leading))] for start in (0, 1)
    )
    count = len(first) - (is_counter or (not is_number(first[0]) and not is_missing(first[0])))
    headers = list("xyz"[:count]) if count <= 3 else [f"v{place + 1}" for place in range(count)]
    headers = ["point" if count <= 3 else "id"] * (len(first) - count) + headers
    cells = zip(*(row.cells for row in grid.rows), strict=True)
    columns = {header: pd.Series(own, dtype=object) for header, own in zip(headers, cells, strict=True)}
    return read_coordinate_table(Table(columns, f"'{file_name(path)}'"), dimensions)


def read_coordinate_table(table: Table, dimensions: int | None) -> Content:
    lower = {_plain(header): header for header in table.columns}
    for system in ("ras", "lps"):  # Slicer's own tables
        if {*system, "label"} <= lower.keys():
            lower |= {axis: lower[own] for axis, own in zip("xyz", system, strict=True)}
    axes = [lower[axis] for axis in "xyz" if axis in lower] if {"x", "y"} <= lower.keys() else []
    grid, spare = _point_headers(table, axes)
    is_long = bool(axes) and not grid
    grid = [axes] if is_long else grid or _counted_headers(table, dimensions)
    flat = [header for point in grid for header in point]
    taken = set(flat)
    others = {h: list(map(cell_text, cells.tolist())) for h, cells in table.columns.items() if h not in taken}
    named = [header for header in others if _SPECIMEN.fullmatch(header.lower())]
    key = _repeated_column(others, named) if is_long else next(iter(named), None) or _unique_column(others)
    n_rows = len(table.columns[flat[0]])
    names = others.pop(key) if key else [""] * n_rows
    values, notes = _values(table, flat, names)
    if spare:
        notes.append(f"In {table.name}, {listing(spare)} were not taken as points. If they are, number them.")
    if is_long and key and key not in named:
        notes.append(f"In {table.name}, '{key}' was taken to name the specimens. If not, add a column 'specimen'.")
    if "scale" in lower and "centroid_size" not in lower:
        notes.append(
            f"In {table.name}, '{lower['scale']}' was not applied, as a table does not say how. Sizes are right only "
            "if the coordinates are already in one unit."
        )
    if is_long and any(names) and not names[0] and np.isnan(values[0]).all():  # a row of units
        values, names, others = values[1:], names[1:], {header: cells[1:] for header, cells in others.items()}
    if is_long:
        records = _by_specimen(values, names, others, table.name)
    else:
        labels = [
            {header: cells[row] for header, cells in others.items() if header != ROW_NAMES} for row in range(n_rows)
        ]
        records = list(map(Record, names, values.reshape(n_rows, len(grid), -1), labels))
    records = [record for record in records if record.name or not np.isnan(record.points).all()]
    if len(records) > 1 and records[-1].name.lower() in _SUMMARIES:
        notes.append(f"The last row of {table.name}, '{records.pop().name}', was not taken as a specimen.")
    if not records:
        raise InputError(f"{table.name} has no coordinates in it.")
    return Content(records, notes=(*table.notes, *notes))


def _unique_column(columns: dict[str, list[str]]) -> str | None:
    """Names are all different, and are not measurements."""
    return next(
        (
            header
            for header, cells in columns.items()
            if len(set(cells)) == len(cells) and (header == ROW_NAMES or as_number(cells[0]) is None)
        ),
        None,
    )


def _repeated_column(columns: dict[str, list[str]], named: list[str]) -> str | None:
    """With a row for each point, a specimen's name repeats. Under any other header, it must come in unbroken runs."""
    counts = {header: len(set(cells)) for header, cells in columns.items()}
    unique = [header for header, cells in columns.items() if counts[header] == len(cells)]
    if repeated := [header for header in named if header not in unique]:
        return repeated[0]
    if any(_POINT.fullmatch(header.lower()) or header.lower() == "name" for header in unique):
        return None
    runs = {header: [len(list(run)) for _, run in itertools.groupby(cells)] for header, cells in columns.items()}
    options = [header for header, own in runs.items() if 1 < len(own) == counts[header] and min(own) > 2]
    return max(options, key=counts.__getitem__, default=None)


def _plain(header: str) -> str:
    """In lower case and without a unit. `nasionX` becomes `nasion_x`."""
    return re.sub(r"(?<=[a-z]{2})([XYZ])$", r"_\1", _UNIT.sub("", header)).lower()


def _point_headers(table: Table, bare: list[str]) -> tuple[list[list[str]], list[str]]:
    """Each point's headers, if there are three points, and other headers that look like a point's."""
    found: dict[str, dict[str, str]] = {}
    for header in table.columns:
        # R puts an X before a header that starts with a digit.
        if match := _AXIS_LAST.fullmatch(_plain(header)) or _AXIS_FIRST.fullmatch(_plain(header)):
            found.setdefault(match["point"] or match["name"], {})[match["axis"]] = header
    numbered = {point: found[point] for point in sorted(filter(str.isdecimal, found), key=float)}
    # R and pandas turn x, y, x, y into x, y, x.1, y.1.
    if bare and list(numbered.get("1", {}).values()) == [f"{header}.1" for header in bare] and "0" not in numbered:
        numbered, bare = {"0": dict(zip("xyz", bare, strict=False))} | numbered, []
    whole = {point: own for point, own in found.items() if len(own) > 1}
    # Beside x1, y1 and so on, a pair such as utm_x and utm_y is something else. Named points keep their order.
    points = numbered if sum(len(own) > 1 for own in numbered.values()) > 2 else whole
    if len(points) < 3:
        return [], []
    if points is whole:
        is_counted = all(point[-1].isdigit() for point in whole)
        points = {point: own for point, own in found.items() if point in whole or point[-1].isdigit() or not is_counted}
    axes = "xyz" if any("z" in own for own in points.values()) else "xy"
    if partial := [header for own in points.values() if own.keys() != set(axes) for header in own.values()]:
        raise InputError(f"In {table.name}, {listing(partial)} lack the rest of their point's columns. Add them.")
    spare = [header for point, own in whole.items() if point not in points for header in own.values()]
    return [[own[axis] for axis in axes] for own in points.values()], bare + spare


def _counted_headers(table: Table, dimensions: int | None) -> list[list[str]]:
    """Columns that are counted through, as in V1, V2, V3, without saying which axis each is."""
    for pattern in (_COUNTED, re.compile(r"x[ ._-]*\d+")):
        if len(counted := [header for header in table.columns if pattern.fullmatch(header.lower())]) >= 6:
            return np.reshape(counted, (-1, axes_of(len(counted), dimensions, table.name))).tolist()
    raise InputError(
        f"{table.name} is not TPS, NTS, Morphologika or Slicer, and its columns {listing(table.columns)} are "
        "not coordinates. Head them x1, y1, x2, y2 and so on, or specimen, point, x and y."
    )


def _values(table: Table, headers: list[str], names: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    cells = np.column_stack([table.columns[header].to_numpy() for header in headers])
    if len(cells) > 1 and not names[0] and not any(re.search(r"\d", cell_text(cell)) for cell in cells[0]):
        cells[0] = np.nan  # a row of units
    try:
        return np.where(np.isin(cells, ["", "NA"]), np.nan, cells).astype(float), []
    except (TypeError, ValueError):
        # As one column, so that every cell helps to tell the decimal mark.
        columns, notes = read_columns({"coordinates": pd.Series(cells.ravel(), dtype=object)}, None, table.usual_marks)
    column = columns["coordinates"]
    if not column.is_numeric:
        place = next((at for at, text in enumerate(column.texts()) if as_number(text) is None), 0)
        row, header = place // len(headers), headers[place % len(headers)]
        raise InputError(
            f"In {table.name}, '{header}' of specimen '{names[row] or row + 1}' is '{cells.ravel()[place]}', which is "
            "not plainly a number. Use one decimal mark and no units, and leave a missing point empty."
        )
    return column.values.reshape(cells.shape).copy(), notes


def _by_specimen(values: np.ndarray, names: list[str], others: dict[str, list[str]], source: str) -> list[Record]:
    headers = [h for h in others if _POINT.fullmatch(h.lower()) or (h.lower() == "name" and not any(names))]
    points = others.pop(headers[0]) if headers else None
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        rows.setdefault(name, []).append(row)
    if "" in rows and len(rows) > 1:
        raise InputError(f"In {source}, row {rows[''][0] + 1} of the data names no specimen. Fill the names down.")
    if points and all(map(str.isdecimal, points)):
        rows = {name: sorted(own, key=lambda row: float(points[row])) for name, own in rows.items()}
    if points and (twice := [name for name, own in rows.items() if len({points[row] for row in own}) < len(own)]):
        which = listing(twice) if any(twice) else "the one specimen"
        raise InputError(f"In {source}, {which} has a point twice. Head the specimens' names 'specimen'.")
    if points:
        (first, usual), *rest = ((name, {points[row] for row in own}) for name, own in rows.items())
        if odd := [name for name, own in rest if len(own) == len(usual) and own != usual]:
            raise InputError(f"In {source}, {listing(odd)} has other points than '{first}'. Give all the same ones.")
    constant = {h: c for h, c in others.items() if all(len({c[row] for row in own}) == 1 for own in rows.values())}
    return [
        Record(
            name,
            values[own],
            {header: cells[own[0]] for header, cells in constant.items()},
            point_names=tuple(points[row] for row in own) if points else (),
        )
        for name, own in rows.items()
    ]
