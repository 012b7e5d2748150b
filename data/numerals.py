"""Numbers as people write them: with either decimal mark, and with or without thousands separators."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_SIGNS = str.maketrans("\u2212\u2013\u2019", "--'") | _FULL_WIDTH


def _grammar(decimal: str, grouping: str) -> re.Pattern[str]:
    # Groups of two before the last group of three are the Indian style.
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{grouping} '])(?:(?:\d{{3}}(?P=gap))*|(?:\d{{2}}(?P=gap))+)\d{{3}}"
    digits = rf"(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|inf(?:inity)?)", re.IGNORECASE | re.ASCII)


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_PLAIN_LINES = re.compile(r"(?:(?:-?\d++(?:\.\d++)?+(?:[eE][-+]?\d++)?+|NA)?+\n)*+", re.ASCII)
_SURE_POINT = re.compile(r"\.(?:\d{1,2}|\d{4,})\n")


def number(cell: str, decimal: str) -> float | None:
    """The number that `cell` spells where `decimal` is the decimal mark, or None."""
    if not cell.isascii():
        cell = cell.translate(_SIGNS)
    match = _GRAMMARS[decimal].fullmatch(cell)
    if match is None:
        return None
    return float((cell.replace(match["gap"], "") if match["gap"] else cell).replace(",", "."))


def plain_decimals(cells: list[object]) -> np.ndarray | None:
    """A column as programs write it, read at once. None unless some point in it cannot be separating thousands."""
    if set(map(type, cells)) != {str}:
        return None
    text = "\n".join([*map(str, cells), ""])
    if text.count("\n") != len(cells) or not _PLAIN_LINES.fullmatch(text) or not _SURE_POINT.search(text):
        return None
    return np.array([float(cell) if cell else np.nan for cell in text.replace("NA", "").splitlines()])


class Readings(NamedTuple):
    """What each distinct cell of a column means under each decimal mark."""

    point: dict[str, float]
    comma: dict[str, float]

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Readings":
        point, comma = {}, {}
        for cell in cells:
            if (value := number(cell, ".")) is not None:
                point[cell] = value
                if "." in cell and cell[-4:-3] != ".":  # the usual case: this point cannot be separating thousands
                    continue
            if (value := number(cell, ",")) is not None:
                comma[cell] = value
        return cls(point, comma)

    def mark(self) -> str:
        """The decimal mark of the cells that can be read only one way, or "" where they do not show it."""
        lead = len(self.point) - len(self.comma)
        return "." if lead > 0 else "," if lead < 0 else ""

    def ambiguous(self) -> set[str]:
        """Cells such as 1,230, whose value depends on the mark."""
        return {cell for cell, value in self.point.items() if self.comma.get(cell, value) != value}


def spelled(value: float) -> str:
    """The shortest text that reads back as `value`, with whole numbers as R prints them."""
    return str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(value)
