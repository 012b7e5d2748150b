"""Character matrices in delimited text, workbooks and DataFrames."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.cells import SHEET_ERROR, cell_text, is_missing
from phylocause.data.characters import rows as shared
from phylocause.data.characters.matrix import (
    INAPPLICABLE,
    MISSING,
    Cell,
    Character,
    CharacterMatrix,
    assemble,
    numbered,
)
from phylocause.data.grids import Grid
from phylocause.data.names import counted, heads_species
from phylocause.graphs.errors import InputError, listing

_GAPS = {"-", "\u2013", "\u2014", "\u2212", "inapplicable", "not applicable"}
_UNKNOWN = {"unknown", "missing"}
_WHOLE = re.compile(r"(\d+)(?:\.0+|,00+)(?:[eE]\+?0+)?")
_REMARKS = re.compile(r"(?i)(?:note|remark|comment|reference|source)s?")
_TOTAL = re.compile(r"(?i)(?:totals?|sum|mean|average):?")
_FRACTION = re.compile(r"-?\d*\.\d+|-?\d+,\d\d+")
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?-(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")
_RUN = re.compile(r"[\d?\-(){}\[\]]{5,}")
_HEADS_CHARACTERS = re.compile(r"(?i)char(?:acter)?s?(?:[ _.]?(?:name|number|no|id)\.?)?")


def may_be_taxon(text: str) -> bool:
    return any(map(str.isalpha, text))


def _meaning(written: str) -> Cell:
    text = unicodedata.normalize("NFKC", written).casefold().lstrip("'")
    if text in _GAPS:
        return INAPPLICABLE
    if is_missing(text) or text in _UNKNOWN:
        return MISSING
    if whole := _WHOLE.fullmatch(text):
        return Cell(frozenset([whole[1]]))
    is_uncertain = text[0] == "{" or "/" in text or " or " in text
    if is_bracketed := text[0] + text[-1] in ("()", "{}", "[]"):
        text = text[1:-1].strip()
    parts = re.split(r"\s*(?:[&/,;|+]| and | or )\s*", text) if len(text) > 1 else [text]
    if len(parts) == 1 and (is_bracketed or re.fullmatch(r"\d(?: \d)+", text)):
        parts = text.split() if " " in text else list(text)
    return MISSING if {"?", "-"} & set(parts) else Cell(frozenset(filter(None, parts)), is_uncertain)


def from_grid(grid: Grid, source: str) -> CharacterMatrix:
    """Titles and footnotes fill one cell. Of the other rows, the first is the header unless it holds states."""
    lines = [row for row in grid.rows if _n_filled(row.cells) > 1]
    rows = [row.cells for row in lines]
    if len(rows) < 2:
        raise InputError("It has no rows of data. It needs a row for each taxon: a name, and then its states.")
    if 2 * sum(len(row) == 2 and bool(_RUN.fullmatch(cell_text(row[1]))) for row in rows) > len(rows):
        return _from_runs(rows, source)
    width = Counter(map(len, rows[1:])).most_common(1)[0][0]
    typical = np.median([_n_filled(row) for row in rows[:50]])
    start = next(place for place, row in enumerate(rows) if 2 * _n_filled(row) > typical)
    header, body = list(map(cell_text, rows[start])), rows[start + 1 :]
    if _holds_states(header, body):
        header, body = ["", *(column.name for column in numbered(width - 1))], rows[start:]
    elif len(header) == width - 1 and any(cell_text(row[-1]) for row in body):  # R gives row names no header
        header.insert(0, "")
    while not header[-1] and not any(cell_text(row[len(header) - 1]) for row in body if len(row) >= len(header)):
        header.pop()
    for row in body:
        if len(row) < len(header) or any(map(cell_text, row[len(header) :])):
            raise InputError(
                f"The row of '{cell_text(row[0])}' has {counted(len(row), 'cell')}, but the header has "
                f"{len(header):,}. Write ? for each missing cell, and quote a name or cell that holds the separator."
            )
    cells = np.array([header, *(row[: len(header)] for row in body)], object)
    skipped = sorted({row.line for row in grid.rows} - {row.line for row in lines[start:]})
    notes = [f"Lines that hold no row of states were skipped: {listing(skipped)}.".replace("'", "")] * bool(skipped)
    return _from_cells(cells.T if _HEADS_CHARACTERS.fullmatch(header[0]) else cells, source, [*grid.notes, *notes])


def _n_filled(cells: Sequence[Any]) -> int:
    return len(cells) - cells.count("")


def _holds_states(first: list[str], body: list[list[Any]]) -> bool:
    """Of the cells in a header, few are states, unless they just number the columns."""
    if not first[0] or heads_species(first[0]) or _HEADS_CHARACTERS.fullmatch(first[0]):
        return False
    seen = {state for row in body[:50] for cell in row[1:50] for state in _meaning(cell_text(cell)).states}
    cells = first[1:50]
    is_header = _counts_up(cells) or (len(set(cells)) == len(cells) > 12)
    return not is_header and 2 * sum(_meaning(cell).states <= seen for cell in cells) > len(cells)


def _counts_up(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and any(list(cells) == list(map(str, range(a, a + len(cells)))) for a in (0, 1))


def _from_runs(rows: list[list[Any]], source: str) -> CharacterMatrix:
    """A name and then all its states in one word, perhaps under a header or the matrix's size."""
    if not _RUN.fullmatch(cell_text(rows[0][1])):
        rows = rows[1:]
    runs = {cell_text(name): shared.split_cells("".join(map(cell_text, rest))) for name, *rest in rows}
    if len(runs) < len(rows):
        repeated = [name for name, count in Counter(cell_text(row[0]) for row in rows).items() if count > 1]
        raise InputError(f"More than one row is named {listing(repeated)}. Give each taxon one row.")
    width, alphabet = Counter(map(len, runs.values())).most_common(1)[0][0], shared.Alphabet()
    shared.check_widths(runs, width, alphabet)
    return shared.from_rows(runs, numbered(width), alphabet, source)


def from_frame(frame: pd.DataFrame) -> CharacterMatrix:
    if not isinstance(frame.index, pd.RangeIndex):
        frame = frame.reset_index(names=str(frame.index.name or ""), allow_duplicates=True)
    elif frame.size and not any(map(heads_species, map(str, frame.columns))) and not _has_names(frame.iloc[:, 0]):
        raise InputError("The DataFrame does not name its taxa. Put their names in its index or first column.")
    return _from_cells(np.vstack([frame.columns.to_numpy(object), frame.to_numpy(object)]), "a DataFrame", [])


def _has_names(cells: pd.Series) -> bool:
    return any(may_be_taxon(cell_text(cell)) for cell in cells)


def _from_cells(cells: np.ndarray, source: str, notes: list[str]) -> CharacterMatrix:
    """From a header and rows. Taxa are named in the column whose header says so, or else in the first."""
    cells = cells[:, [any(map(cell_text, column)) for column in cells.T]]
    header = list(map(cell_text, cells[0]))
    named = (at for at, text in enumerate(header) if heads_species(text) and len(set(cells[1:, at])) == len(cells) - 1)
    is_numbering = len(header) > 1 and _counts_up(list(map(cell_text, cells[1:, 0])))
    at = next(named, int(is_numbering and all(may_be_taxon(cell_text(cell)) for cell in cells[1:, 1])))
    taxa, remarks = list(map(cell_text, cells[1:, at])), list(filter(_REMARKS.fullmatch, header))
    kept = [place for place in range(is_numbering, len(header)) if place != at and header[place] not in remarks]
    notes += [f"{listing(remarks)} was taken to hold remarks, and left out."] * bool(remarks)
    if taxa and _TOTAL.fullmatch(taxa[-1]):
        raise InputError(f"Its last row, '{taxa[-1]}', is not a taxon. Remove it.")
    if not kept or not taxa:
        raise InputError("It has no characters. It needs a row for each taxon: a name, and then its states.")
    if "" in taxa:
        raise InputError(f"Row {taxa.index('') + 1} of the data has no taxon's name. Name it, or remove the row.")
    columns = [Character(header[place] or f"c{number + 1}") for number, place in enumerate(kept)]
    codes, distinct = pd.factorize(cells[1:, kept].ravel(), use_na_sentinel=False)
    codes, texts = codes.reshape(len(taxa), -1), list(map(cell_text, distinct))
    meanings = list(map(_meaning, texts))

    def where(code: int, column: int | None = None) -> str:
        row, place = next((row, place) for row, place in np.argwhere(codes == code) if column in (None, place))
        return f"Taxon '{taxa[row]}' has '{texts[code]}' for character '{columns[place].name}'"

    for code, text in enumerate(texts):
        if _DATE.fullmatch(text.lower()):
            raise InputError(f"{where(code)}: a spreadsheet has made a date of it. Write several states as 1&2.")
        if SHEET_ERROR.fullmatch(text):
            raise InputError(f"{where(code)}, which is a spreadsheet's error. Write a state there, or ?.")
        if _FRACTION.fullmatch(text) and not _WHOLE.fullmatch(text):
            raise InputError(f"{where(code)}, which is not a state. Remove measurements, or code them as classes.")
        if re.fullmatch(r"\d\d+", text) and list(text) == sorted(set(text)):
            for column in np.flatnonzero((codes == code).any(axis=0)).tolist():
                if text[0] == "0" or str(int(text) - 1) not in {texts[other] for other in codes[:, column]}:
                    raise InputError(f"{where(code, column)}. Write several states as {'&'.join(text)}, or recode it.")
    is_word = np.array([not all(map(str.isdecimal, cell.states)) for cell in meanings])
    if 0 < (has_words := is_word[codes].any(axis=0)).mean() < 0.5:
        notes.append(
            f"{where(int(np.argmax(is_word)))}, though most states are numbers. Such text counts as a state, in "
            f"{listing(columns[place].name for place in np.flatnonzero(has_words))}. Write ? if it means missing, and "
            "remove a column that is not a character."
        )
    return replace(assemble(taxa, columns, codes, meanings, source), notes=tuple(notes))
