"""Cut a text file or a workbook into rows of cells."""

import csv
import io
import itertools
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, CellError, MergedCellsNotSupported

from phylocause.data.cells import cell_text
from phylocause.data.files import FilePath, check_size, decode, file_name, read_bytes
from phylocause.graphs.errors import InputError, listing, suggestion
from phylocause.graphs.limits import MOST_SHEET_CELLS, MOST_TEXT_CELLS, check_limit

IsTip = Callable[[str], bool]
SAMPLE_ROWS = 200
WIDE_GAP, GAP = "  ", " "
# In order of preference, since the later ones also occur inside cells.
_SEPARATORS = ("\t", ";", ",", "|", WIDE_GAP, GAP)
_QUOTED = r'"(?:[^"\\]|""|\\.)*"'
_BETWEEN_GAPS = {WIDE_GAP: re.compile(rf"{_QUOTED}|\S+(?: \S+)*"), GAP: re.compile(rf"{_QUOTED}|\S+")}
_EXCEL_HINT = re.compile(r'"?sep=([^"\n])"?\s*\n', re.IGNORECASE)
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,7})([0-9]{1,12})["'][^<>]*+(?<!/)>""")
# zipfile has no one error for a damaged archive.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


class Row(NamedTuple):
    line: int
    cells: list[Any]


class Grid(NamedTuple):
    """The rows that hold anything. `separator` is "" for a workbook."""

    rows: list[Row]
    separator: str = ""
    notes: tuple[str, ...] = ()


def is_workbook(content: bytes) -> bool:
    return content.startswith((_ZIP, _OLD_EXCEL))


def read_grid(path: FilePath, is_tip: IsTip, sheet: str | int | None = None) -> Grid:
    """The cells of a file. Of the ways to read it, the one in which cells name tips is taken."""
    content, name = read_bytes(path), file_name(path)
    if is_workbook(content):
        return _workbook_grid(content, name, is_tip, sheet)
    if sheet is not None:
        raise InputError(f"'{name}' is not a workbook, so it has no sheet '{sheet}'. Leave out sheet= (--sheet).")
    text = decode(content, name).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if text[:1000].lstrip().lower().startswith(("((", "#nexus", "[&")):
        raise InputError(f"'{name}' looks like a tree, not a table. Give the tree first and the table second.")
    try:
        if hint := _EXCEL_HINT.match(text):
            text, separator = "\n" + text[hint.end() :], hint[1]
        else:
            separator = _separator(text, is_tip)
        _check_cells(text.count("\n") + (0 if separator in _BETWEEN_GAPS else text.count(separator)), name)
        rows = list(_split(text, separator, name))
    except csv.Error as error:
        raise InputError(f"Cannot read '{name}' as a table: {error}. Look for a quote that is not closed.") from None
    _check_cells(len(rows) * max((len(row.cells) for row in rows), default=0), name)  # short rows get filled out
    return Grid(rows, separator)


def _check_cells(count: int, name: str) -> None:
    check_limit(count, MOST_TEXT_CELLS, f"'{name}'", "cells", "Save only the rows and columns that you need.")


def _split(text: str, separator: str, name: str | None = None) -> Iterator[Row]:
    """Rows of text. Given the file's `name`, stray quotes are refused."""
    if separator in _BETWEEN_GAPS:
        for line, written in enumerate(text.split("\n"), 1):
            if cells := _BETWEEN_GAPS[separator].findall(written):
                yield Row(line, [cell[1:-1] if cell[0] == '"' == cell[-1] else cell for cell in cells])
        return
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        # A quoted cell may span lines, but one that holds whole rows began with a quote that was never closed.
        if name and reader.line_num > line and any(_holds_rows(cell, separator, len(cells)) for cell in cells):
            raise InputError(f"In '{name}', a quote on line {line} runs on into later rows. Close or remove it.")
        if "".join(cells).strip():
            yield Row(line, cells)
        line = reader.line_num + 1


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    later = cell.split("\n")[1:]
    # In prose, a separator is followed by a space.
    tight = re.compile(re.escape(separator) + "(?! )")
    enough = max(width - 1, 1)
    unclosed = cell.endswith("\n")
    return any(len(tight.findall(line)) >= enough or (unclosed and separator in line) for line in later)


def _separator(text: str, is_tip: IsTip) -> str:
    sample = "\n".join(text[:100_000].split("\n")[:SAMPLE_ROWS])
    splits = {mark: list(_split(sample, mark)) for mark in _SEPARATORS if mark in sample or mark == GAP}
    naming = {mark: _count_naming([row for row in rows if len(row.cells) > 1], is_tip) for mark, rows in splits.items()}
    if most := max(naming.values()):
        return next(mark for mark, count in naming.items() if 2 * count > most)
    for mark, rows in splits.items():
        widths = Counter(len(row.cells) > 1 for row in rows)
        if widths[True] > widths[False] and (mark != GAP or not _count_naming(list(_split(sample, "\t")), is_tip)):
            return mark
    return "\t"


def _count_naming(rows: list[Row], is_tip: IsTip) -> int:
    """The most rows in which any one column names a tip."""
    columns = itertools.zip_longest(*(row.cells for row in rows), fillvalue="")
    return max((sum(is_tip(cell_text(cell)) for cell in column) for column in columns), default=0)


def _check_sheet(height: int, width: int, name: str) -> None:
    fix = f"It spans {height:,} rows and {width:,} columns. Delete any stray cell far from the data, or save it as CSV."
    check_limit(height * width, MOST_SHEET_CELLS, f"A sheet of '{name}'", "cells", fix)


def _check_archive(content: bytes, name: str) -> None:
    """calamine makes room for a sheet's whole rectangle, and ends the process if there is none."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_size(sum(part.file_size for part in archive.infolist()), name)
    if damaged := archive.testzip():  # which also finds a part that is larger than it claims
        raise zipfile.BadZipFile(f"its part '{damaged}' is damaged")
    for part in archive.infolist():
        rows, columns = set(), set()
        for cell in _FILLED_CELL.finditer(archive.read(part) if "worksheets/" in part.filename else b""):
            columns.add(cell[1])
            rows.add(cell[2])
        if rows:
            across = [sum((code - 64) * 26**place for place, code in enumerate(own[::-1])) for own in columns]
            _check_sheet(max(map(int, rows)) - min(map(int, rows)) + 1, max(across) - min(across) + 1, name)


def _workbook_grid(content: bytes, name: str, is_tip: IsTip, sheet: str | int | None) -> Grid:
    try:
        if content.startswith(_ZIP):
            _check_archive(content, name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        titles = book.sheet_names if sheet is None else [_sheet_title(book.sheet_names, sheet, name)]
        sheets = {title: _sheet_rows(book, title, name) for title in titles}
    except InputError:
        raise
    except (CalamineError, *_ZIP_ERRORS) as error:
        raise InputError(f"Cannot read '{name}' as a workbook ({error}). Save it again as .xlsx or .csv.") from None
    filled = [title for title, rows in sheets.items() if rows]
    if len(filled) <= 1:
        return Grid(sheets[filled[0]] if filled else [])
    naming = [title for title in filled if _count_naming(sheets[title][: 50 * SAMPLE_ROWS], is_tip) > 1]
    if len(naming) != 1:
        raise InputError(
            f"'{name}' has several sheets that could hold the traits: {listing(naming or filled, 10)}. "
            "Choose one with sheet= (--sheet)."
        )
    return Grid(sheets[naming[0]], notes=(f"Of the sheets in '{name}', only '{naming[0]}' names tips and was read.",))


def _sheet_title(titles: list[str], sheet: str | int, name: str) -> str:
    wanted = str(sheet).strip().casefold()
    for title in titles:
        if title.strip().casefold() == wanted:
            return title
    if wanted.isdecimal() and 1 <= int(wanted) <= len(titles):
        return titles[int(wanted) - 1]
    raise InputError(
        f"'{name}' has no sheet '{sheet}'.{suggestion(str(sheet), titles)} Its sheets, numbered from 1, are "
        f"{listing(titles, 20)}."
    )


def _sheet_rows(book: CalamineWorkbook, title: str, name: str) -> list[Row]:
    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet, merged = book.get_sheet_by_name(title, load_merged_cells=False), []
    if sheet.start is None:
        return []
    _check_sheet(sheet.height, sheet.width, name)
    top, left = sheet.start
    rows = [list(map(_as_displayed, cells)) for cells in sheet.to_python(preserve_errors=True)]
    # A cell merged down a column, as a species over its specimens, is stored only in its first row.
    for (first, column), (last, _) in merged:
        if top <= first < top + sheet.height and left <= column < left + sheet.width:
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return [Row(line, cells) for line, cells in enumerate(rows, top + 1) if any(map(cell_text, cells))]


def _as_displayed(cell: object) -> object:
    """Errors and booleans as the text that the sheet would export."""
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).upper() if isinstance(cell, bool) else cell
