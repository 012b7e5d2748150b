"""Character matrices in delimited text, workbooks and DataFrames."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.cells import cell_text, is_missing
from phylocause.data.characters import rows as shared
from phylocause.data.characters.matrix import (
    Character,
    CharacterMatrix,
    assemble,
    numbered,
)
from phylocause.data.characters.scores import Scores, meaning
from phylocause.data.grids import GAP, WIDE_GAP, Grid
from phylocause.data.names import counted, heads_species
from phylocause.graphs.errors import InputError, listing

_REMARKS = re.compile(r"(?i)(?:note|remark|comment|reference|source)s?")
_RANKS = re.compile(r"(?i)phylum|class|(?:sub|super|infra)?(?:order|family)|tribe|genus|clade|group|specimen")
_NUMBERED = re.compile(r"(?i)(?:c|ch|char|character)?[ _.]?\d+")
_TOTAL = re.compile(r"(?i)(?:totals?|sum|mean|average):?")
_RUN = re.compile(r"[\d?\-(){}\[\]]+")
_NO_CHARACTERS = "It has no characters. It needs a row for each taxon: a name, and then its states."
_HEADS_CHARACTERS = re.compile(r"(?i)char(?:acter)?s?(?:[ _.]?(?:name|number|no|id)\.?)?")


def may_be_taxon(text: str) -> bool:
    return any(map(str.isalpha, text))


def from_grid(grid: Grid, source: str) -> CharacterMatrix:
    """Titles and footnotes fill one cell. Of the other rows, the first is the header unless it holds states."""
    lines = [row for row in grid.rows if _n_filled(row.cells) > 1]
    rows = [row.cells for row in lines]
    if len(rows) < 2:
        raise InputError("It has no rows of data. It needs a row for each taxon: a name, and then its states.")
    runs = [_name_and_run(row, grid.separator) for row in rows]
    if 2 * sum(_is_run(run, 3) for _, run in runs) > len(rows):
        return _from_runs(runs, source)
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
    # The corner may head the characters below it, or those beside it.
    is_transposed = _HEADS_CHARACTERS.fullmatch(header[0]) and not all(map(_NUMBERED.fullmatch, header[1:]))
    return _from_cells(cells.T if is_transposed else cells, source, [*grid.notes, *notes])


def _n_filled(cells: Sequence[Any]) -> int:
    return len(cells) - cells.count("")


def _holds_states(first: list[str], body: list[list[Any]]) -> bool:
    """Of the cells in a header, few are states, unless they just number the columns."""
    if not first[0] or heads_species(first[0]) or _HEADS_CHARACTERS.fullmatch(first[0]):
        return False
    seen = {state for row in body[:50] for cell in row[1:50] for state in meaning(cell_text(cell)).states}
    cells = first[1:50]
    is_header = _counts_up(cells) or (len(set(cells)) == len(cells) > 12)
    return not is_header and 2 * sum(meaning(cell).states <= seen for cell in cells) > len(cells)


def _counts_up(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and any(list(cells) == list(map(str, range(a, a + len(cells)))) for a in (0, 1))


def _is_run(text: str, least: int) -> bool:
    return bool(_RUN.fullmatch(text)) and len(shared.split_cells(text)) >= least


def _name_and_run(row: list[Any], separator: str) -> tuple[str, str]:
    """The row as if it were a name and a run of states. Between spaces, each may be several words."""
    words = list(map(cell_text, row))
    if separator not in (GAP, WIDE_GAP):
        return words[0], words[1] if len(words) == 2 else ""
    start = next((place for place in range(1, len(words)) if _is_run(words[place], 5)), len(words) - 1)
    return " ".join(words[:start]), "".join(words[start:])


def _from_runs(rows: list[tuple[str, str]], source: str) -> CharacterMatrix:
    """Perhaps under a header, or the matrix's size."""
    cells = [shared.split_cells(run) for _, run in rows]
    width, alphabet = Counter(map(len, cells)).most_common(1)[0][0], shared.Alphabet()
    is_header = not any(map(str.isdigit, rows[0][1])) and may_be_taxon(rows[0][1])
    start = int(is_header or (str(width) in rows[0] and all(map(str.isdecimal, rows[0]))))
    taxa = [name for name, _ in rows[start:]]
    if repeated := [name for name, count in Counter(taxa).items() if count > 1]:
        raise InputError(f"More than one row is named {listing(repeated)}. Give each taxon one row.")
    runs = dict(zip(taxa, cells[start:], strict=True))
    shared.check_widths(runs, width, alphabet)
    return shared.from_rows(runs, numbered(width), alphabet, source)


def from_frame(frame: pd.DataFrame) -> CharacterMatrix:
    if frame.index.nlevels > 1 or frame.columns.nlevels > 1:
        raise InputError("The DataFrame has several levels of labels. Give each taxon and each character one name.")
    is_named = frame.size and (_has_names(frame.iloc[:, 0]) or any(map(heads_species, map(str, frame.columns))))
    # Selecting or sorting rows leaves their old numbers in the index.
    is_numbering = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
    if not isinstance(frame.index, pd.RangeIndex) and not (is_numbering and is_named):
        frame = frame.reset_index(names=str(frame.index.name or ""), allow_duplicates=True)
    elif frame.size and not is_named:
        raise InputError("The DataFrame does not name its taxa. Put their names in its index or first column.")
    return _from_cells(np.vstack([frame.columns.to_numpy(object), frame.to_numpy(object)]), "a DataFrame", [])


def _has_names(cells: Iterable[Any]) -> bool:
    return any(may_be_taxon(text) and not is_missing(text) for text in map(cell_text, cells))


def _naming_column(header: list[str], body: np.ndarray) -> int:
    """That whose header says so; or else the first, unless it only numbers the names beside it."""
    for at in (at for at, text in enumerate(header) if heads_species(text)):
        is_name = _has_names(body[:, at]) or not _has_names(body[:, 0])
        if is_name and (len(set(body[:, at])) == len(body) or _genus_column(header, at) is not None):
            return at
    is_numbering = len(header) > 1 and _counts_up(list(map(cell_text, body[:, 0])))
    return int(is_numbering and all(may_be_taxon(cell_text(cell)) for cell in body[:, 1]))


def _genus_column(header: list[str], at: int) -> int | None:
    lowered = list(map(str.lower, header))
    return lowered.index("genus") if lowered[at] == "species" and "genus" in lowered else None


def _taxa(header: list[str], body: np.ndarray, at: int) -> list[str]:
    taxa = list(map(cell_text, body[:, at]))
    if (genus := _genus_column(header, at)) is None:
        return taxa
    pairs = zip(map(cell_text, body[:, genus]), taxa, strict=True)
    return [name if name.startswith(own) else f"{own} {name}".strip() for own, name in pairs]


def _from_cells(cells: np.ndarray, source: str, notes: list[str]) -> CharacterMatrix:
    """From a header and rows."""
    cells = cells[:, [any(map(cell_text, column)) for column in cells.T]]
    if len(cells) < 2 or cells.shape[1] < 2:
        raise InputError(_NO_CHARACTERS)
    header, body = list(map(cell_text, cells[0])), cells[1:]
    at = _naming_column(header, body)
    taxa, first = _taxa(header, body, at), int(_counts_up(list(map(cell_text, body[:, 0]))))
    others = [place for place in range(first, len(header)) if place != at]
    remarks = [place for place in others if _holds_remarks(header[place], body[:, place])]
    if remarks:
        notes.append(f"{listing(header[place] for place in remarks)} was taken to hold remarks, and left out.")
    if _TOTAL.fullmatch(taxa[-1]):
        raise InputError(f"Its last row, '{taxa[-1]}', is not a taxon. Remove it.")
    if not (kept := [place for place in others if place not in remarks]):
        raise InputError(_NO_CHARACTERS)
    columns = [Character(header[place] or f"c{number + 1}") for number, place in enumerate(kept)]
    table = Scores.of(taxa, columns, body[:, kept])
    if table.holds_labels(0):
        notes.append(f"The first row under the header ('{taxa[0]}') was taken to hold the characters' labels.")
        labels = map(cell_text, body[0, kept])
        columns = [column._replace(label=label) for column, label in zip(columns, labels, strict=True)]
        table = Scores.of(taxa[1:], columns, body[1:, kept])
    table.check_rows(header[at])
    table.check_cells()
    if not any(map(may_be_taxon, table.taxa)) and not header[at] and not all(map(_NUMBERED.fullmatch, header[1:])):
        notes.append("The rows are numbered, and were read as taxa. If they are characters, head them 'character'.")
    matrix = assemble(table.taxa, columns, table.codes, table.meanings, source)
    return replace(matrix, notes=(*notes, *table.notes()))


def _holds_remarks(header: str, cells: np.ndarray) -> bool:
    return bool(_REMARKS.fullmatch(header) or (_RANKS.fullmatch(header) and _has_names(cells)))
