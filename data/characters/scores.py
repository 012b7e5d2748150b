"""What the cells of a table of characters mean, and what spreadsheets do to them."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from phylocause.data.cells import SHEET_ERROR, cell_text, is_missing
from phylocause.data.characters import rows as shared
from phylocause.data.characters.matrix import INAPPLICABLE, MISSING, Cell, Character
from phylocause.graphs.errors import InputError, listing

_DASHES = {"-", "\u2013", "\u2014", "\u2212"}
_GAPS = {*_DASHES, "inapplicable", "not applicable"}
_UNKNOWN = {"unknown", "missing"}
_WHOLE = re.compile(r"(\d+)(?:(?:\.0+|,00+)(?:[eE]\+?0+)?|[eE]\+0+)")
_FRACTION = re.compile(r"-?\d*\.\d+|-?\d+,\d\d+")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# The last is a date as its number of days, from 1995 to 2063.
_DATE = re.compile(
    rf"\d{{4}}([-/.])\d\d?\1\d\d?.*|\d\d?([-/.])\d\d?\2\d{{2,4}}|\d\d?[-. ]+{_MONTH}(?:\W.*)?|{_MONTH}[-. ]+\d+"
    r"|(?:3[5-9]|[45]\d)\d{3}"
)


def meaning(written: str) -> Cell:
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
    if is_bracketed and (span := re.fullmatch(r"(\d)[-~\u2013](\d)", text)):
        text = "&".join(shared.expand("~".join(sorted(span.groups()))))
    parts = re.split(r"\s*(?:[&/,;|+]| and | or )\s*", text) if len(text) > 1 else [text]
    if len(parts) == 1 and (is_bracketed or re.fullmatch(r"\d(?: \d)+", text)):
        parts = text.split() if " " in text else list(text)
    return MISSING if {"?", "-"} & set(parts) else Cell(frozenset(filter(None, parts)), is_uncertain)


@dataclass(frozen=True, eq=False)
class Scores:
    """The cells are `texts[codes]`, by taxon and character."""

    taxa: list[str]
    columns: list[Character]
    codes: np.ndarray
    texts: list[str]

    @classmethod
    def of(cls, taxa: list[str], columns: list[Character], cells: np.ndarray) -> Self:
        codes, distinct = pd.factorize(cells.ravel(), use_na_sentinel=False)
        return cls(taxa, columns, codes.reshape(cells.shape), list(map(cell_text, distinct)))

    @cached_property
    def meanings(self) -> list[Cell]:
        found = list(map(meaning, self.texts))
        counts = np.bincount(self.codes.ravel()) * [bool(cell.states) for cell in found]
        if 2 * counts[np.array(self.texts) == "+"].sum() <= counts.sum():
            return found
        # Where most scores are "+", a dash is the other state.
        signs = {"+": Cell(frozenset(["present"]))} | dict.fromkeys(_DASHES, Cell(frozenset(["absent"])))
        return [signs.get(text, cell) for text, cell in zip(self.texts, found, strict=True)]

    @cached_property
    def _is_word(self) -> np.ndarray:
        return np.array([not all(map(str.isdecimal, cell.states)) for cell in self.meanings])[self.codes]

    @cached_property
    def _is_number(self) -> np.ndarray:
        return np.array([bool(cell.states) for cell in self.meanings])[self.codes] & ~self._is_word

    def holds_labels(self, row: int) -> bool:
        """Whether a row has different words, mostly above or below numbers."""
        is_word = self._is_word[row]
        is_odd = is_word & self._is_number.any(axis=0) & (self._is_word.sum(axis=0) <= self._is_number.sum(axis=0))
        return len(set(self.codes[row, is_odd])) > 1 and 2 * is_odd.sum() > (is_word | self._is_number[row]).sum()

    def _where(self, row: int, column: int) -> str:
        text = self.texts[self.codes[row, column]]
        return f"Taxon '{self.taxa[row]}' has '{text}' for character '{self.columns[column].name}'"

    def check_rows(self, heading: str) -> None:
        if "" in self.taxa:
            raise InputError(f"Row {self.taxa.index('') + 1} of the data has no taxon's name. Name it, or remove it.")
        if heading in self.taxa:
            raise InputError(f"The header ('{heading}') is repeated among the rows. Keep only the first.")
        is_wordy = self._is_word.sum(axis=1) > self._is_number.sum(axis=1)
        if 2 * is_wordy.sum() < len(is_wordy):
            for row in filter(self.holds_labels, np.flatnonzero(is_wordy).tolist()):
                raise InputError(f"The row of '{self.taxa[row]}' has words where the others have states. Remove it.")

    def check_cells(self) -> None:
        for code, text in enumerate(self.texts):
            if fault := _fault(text):
                raise InputError(self._where(*np.argwhere(self.codes == code)[0]) + fault)
            if re.fullmatch(r"\d\d+", text) and len(set(text)) == len(text):
                for column in np.flatnonzero((self.codes == code).any(axis=0)).tolist():
                    own = self.codes[:, column]
                    seen = {self.texts[other] for other in own}
                    may_be_several = list(text) == sorted(text) or set(text) <= seen
                    if text[0] == "0" or (may_be_several and str(int(text) - 1) not in seen):
                        where = self._where(int(np.argmax(own == code)), column)
                        raise InputError(f"{where}. Write several states as {'&'.join(sorted(text))}, or recode it.")

    def notes(self) -> list[str]:
        if not 0 < self._is_word.sum() < self._is_number.sum():
            return []
        names = listing(self.columns[place].name for place in np.flatnonzero(self._is_word.any(axis=0)))
        return [
            f"{self._where(*np.argwhere(self._is_word)[0])}, though most states are numbers. Such text counts as a "
            f"state, in {names}. Write ? if it means missing, and remove a column that is not a character."
        ]


def _fault(text: str) -> str:
    if _DATE.fullmatch(text.lower()):
        return ": a spreadsheet has made a date of it. Write several states as 1&2."
    if SHEET_ERROR.fullmatch(text):
        return ", which is a spreadsheet's error. Write a state there, or ?."
    if _FRACTION.fullmatch(text) and not _WHOLE.fullmatch(text):
        return ", which is not a state. Remove measurements, or code them as classes."
    if re.fullmatch(r"-\d+", text):
        return ". Spreadsheets turn (01) into -1. Write several states as 0&1, a missing one as ?, and count from 0."
    return ""
