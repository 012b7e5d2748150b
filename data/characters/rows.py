"""Rows written as a name and a run of symbols, which NEXUS, TNT and plain text share."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from phylocause.data.characters.matrix import INAPPLICABLE, MISSING, Cell, Character, CharacterMatrix, assemble
from phylocause.data.names import counted
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.limits import MOST_TEXT_CELLS, check_limit
from phylocause.graphs.tree import plain_name

DIGITS = "0123456789"
NUCLEOTIDES, AMINO_ACIDS = "ACGT", "ACDEFGHIKLMNPQRSTVWY*"
IUPAC = {"U": "T", "N": "?", "X": "?"} | {
    code[0]: f"{{{code[1:]}}}" for code in ("RAG", "YCT", "MAC", "KGT", "SCG", "WAT", "HACT", "BCGT", "VACG", "DAGT")
}
_CELL = re.compile(r"[^\s,({\[]|\([^()]*\)|\{[^{}]*\}|\[[^\[\]]*\]|[({\[]")

type Rows = dict[str, list[str]]


@dataclass(frozen=True)
class Alphabet:
    symbols: str = DIGITS
    missing: str = "?"
    gap: str = "-"
    match: str = ""
    equate: Mapping[str, str] = field(default_factory=dict)
    respects_case: bool = False

    def fold(self, text: str) -> str:
        return text if self.respects_case else text.upper()

    @cached_property
    def _equated(self) -> dict[str, str]:
        return {self.fold(symbol): self.fold(meaning) for symbol, meaning in self.equate.items()}

    def meaning(self, written: str) -> Cell | None:
        """None where a symbol is not declared."""
        text = self._equated.get(self.fold(written), self.fold(written))
        if text == self.fold(self.gap):
            return INAPPLICABLE
        if text in (self.fold(self.missing), "?"):
            return MISSING
        inside = set(expand(text[1:-1]) if len(text) > 1 else text)
        states = inside - {self.fold(self.gap), self.fold(self.missing)}
        if not inside or not states <= set(self.fold(self.symbols)):
            return None
        # A cell that may be unscored rules out no state.
        return Cell(frozenset(states), text[0] == "{") if states == inside else MISSING


def expand(symbols: str) -> str:
    """Without separators, and with a range such as 0~3 or 0-3 spelt out."""
    # Only a dash that touches both digits is a range: (0 - 1) holds a gap.
    tight = re.sub(r"[\s,/&]", "", re.sub(r"(?<=\d)-(?=\d)", "~", symbols))
    return re.sub(r"(\w)~(\w)", lambda ends: "".join(map(chr, range(ord(ends[1]), ord(ends[2]) + 1))), tight)


def split_cells(text: str) -> list[str]:
    return _CELL.findall(text)


def check_size(count: int) -> None:
    check_limit(count, MOST_TEXT_CELLS, "Its matrix", "cells", "Export only the taxa and characters that you need.")


def count_marks(text: str) -> int:
    """Nearly the number of cells, found without cutting the text into them."""
    return len(text) - sum(map(text.count, " \t\n"))


def read_rows(
    text: str, width: int, alphabet: Alphabet, label: Callable[[str], str], known: Sequence[str] = ()
) -> Rows:
    """Each name's cells. A row may run on over several lines, or come in interleaved pieces under its name."""
    pieces: dict[str, list[list[str]]] = {}
    spelling = {plain_name(name).casefold(): name for name in known}
    name, filled = "", 0
    for line in filter(str.strip, text.splitlines()):
        first, *rest = line.split(None, 1)
        key = plain_name(label(first)).casefold()
        may_run_on = name and filled < width and key not in spelling
        # A piece that would overfill the row, and follows a word, is the next taxon's: one whose name is a number.
        if (
            may_run_on
            and _are_cells(cells := split_cells(line), alphabet)
            and (filled + len(cells) <= width or not rest)
        ):
            pieces[name][-1] += cells
        else:
            name = spelling.setdefault(key, label(first))
            if sum(map(len, pieces.setdefault(name, []))) >= width:
                raise InputError(f"More than one row is named '{name}'. Give each taxon one row.")
            pieces[name].append(split_cells("".join(rest)))
        filled = sum(map(len, pieces[name]))
    rows = {name: [cell for piece in own for cell in piece] for name, own in pieces.items()}
    check_widths(rows, width, alphabet)
    shapes = pd.Series({name: tuple(map(len, own)) for name, own in pieces.items()})
    usual = shapes.mode()
    if odd := [name for name, shape in shapes.items() if shape != usual[0]]:
        raise InputError(f"The interleaved pieces of {listing(odd)} differ in length from the others'. Align them.")
    return rows


def _are_cells(cells: list[str], alphabet: Alphabet) -> bool:
    return all(cell == alphabet.match or alphabet.meaning(cell) is not None for cell in set(cells))


def check_widths(rows: Rows, width: int, alphabet: Alphabet) -> None:
    ragged = [name for name, cells in rows.items() if len(cells) != width]
    if ragged:
        cells = rows[ragged[0]]
        others = f" So do the rows of {listing(ragged[1:])}." if ragged[1:] else ""
        is_split_name = len(cells) > width and not _are_cells(cells[:3], alphabet)
        fix = "Quote a name that has spaces." if is_split_name else "Write ? for each missing cell."
        if len(rows) > 1 and all(len(other) == len(cells) for other in rows.values()):
            others, fix = " So has every row.", "Correct the declared number of characters."
        raise InputError(
            f"The row of '{ragged[0]}' has {counted(len(cells), 'cell')}, which differs from the {width:,} "
            f"expected.{others} {fix}"
        )


def from_rows(rows: Rows, columns: Sequence[Character], alphabet: Alphabet, source: str) -> CharacterMatrix:
    if not rows or not columns:
        raise InputError("Its matrix is empty.")
    written = np.array(list(rows.values()), object)
    if alphabet.match:
        written = np.where(written == alphabet.match, written[0], written)
    codes, texts = pd.factorize(written.ravel())
    codes, meanings = codes.reshape(written.shape), []
    for code, text in enumerate(texts):
        if (meaning := alphabet.meaning(text)) is None:
            row, column = np.argwhere(codes == code)[0]
            raise InputError(
                f"Taxon '{list(rows)[row]}' has '{text}' for character {column + 1}, but the declared symbols are "
                f"'{alphabet.symbols}'. Correct the cell, or declare the symbol."
            )
        meanings.append(meaning)
    return assemble(list(rows), columns, codes, meanings, source)


def check_count(rows: Rows, declared: int | None, known: Sequence[str] = ()) -> None:
    """Refuse taxa that the file did not declare, or fewer than it did."""
    if (names := set(known)) and (unknown := [name for name in rows if name not in names]):
        raise InputError(f"The matrix has a row for {listing(unknown)}, which TAXLABELS lacks. Spell them alike.")
    if rows and declared is not None and len(rows) != declared:
        absent = [name for name in known if name not in rows]
        which = f"None is for {listing(absent)}" if absent else f"The last is {listing(list(rows)[-1:])}"
        raise InputError(
            f"It declares {declared:,} taxa, but has {counted(len(rows), 'row')}. {which}. Correct the number, or "
            "check that the file is whole."
        )


IGNORED = "The file orders, weights or excludes some characters. Here all are used, unordered and with equal weight."
