"""Decide what the cells of a table mean: numbers, states, several states or nothing."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from phylocause.data.columns import JOINER, UNREADABLE, Column, joined
from phylocause.data.numerals import Readings, number, plain_decimals, spelled
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.tree import plain_name

_DASHES = {"-", "--", "---", "\u2013", "\u2014", "\u2212"}
_MISSING = {"", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "null", "\\n", "?", "??", ".", *_DASHES}
# Among words these could be real states, but among numbers they cannot be.
_MISSING_NUMBER = {"unknown", "missing", "nd", "n.d.", "no data", "not available"}
SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_MISSING_CODES = (-999.0, -9999.0)
_WITH_UNIT = re.compile(r"(?:[<>~≈≤≥$€£]|ca?\.)? ?[-+]?\d[\d.,' ]*(?:[^\W\d]{0,4}[23]?|[%°*†$€£]|°[CF]|± ?[\d.,]+)")
_BRACKETED_CODES = re.compile(r"[{(\[](\d(?:[ ,]?\d)+)[})\]]")
_ALTERNATIVES = re.compile(r"[/|+,;]| and | or ")
_MOST_CODES = 10

_NOT_A_NUMBER = "Write a plain number there, without units or remarks, or leave the cell empty."
_WHICH_MARK = (
    'Its mark could be a decimal mark or a separator. Say which mark is decimal, with decimal="." or decimal="," '
    "(--decimal on the command line), or write several states as 0&1."
)


def cell_text(cell: object) -> str:
    """Any cell as text without padding; "" where it is empty."""
    if isinstance(cell, str):
        return " ".join((cell if cell.isascii() else unicodedata.normalize("NFC", cell).strip("\u200b\ufeff")).split())
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else spelled(float(cell))
    if isinstance(cell, set | frozenset | list | tuple):
        return JOINER.join(map(cell_text, cell))
    return "" if cell is None or cell is pd.NA or cell is pd.NaT else str(cell)


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


class _Cells:
    """A column that is not yet known to be numbers, as its distinct texts."""

    def __init__(self, series: pd.Series) -> None:
        raw = series.tolist()
        self.texts = list(map(cell_text, raw))
        counts = Counter(self.texts)
        # Beside "+", a dash means absent and not unknown.
        signs = _DASHES if "+" in counts else ()
        self.counts = {text: n for text, n in counts.items() if text in signs or not is_missing(text)}
        self.is_factor = isinstance(series.dtype, pd.CategoricalDtype)
        self.is_ranked = self.is_factor and bool(series.dtype.ordered)
        self.categories = list(map(cell_text, series.cat.categories)) if self.is_factor else []
        # What is already a number needs no decimal mark, and is no evidence of one.
        self.exact = {text: float(cell) for text, cell in zip(self.texts, raw, strict=True) if text and _is_float(cell)}
        self.readings = Readings.of(text for text in self.counts if text not in self.exact)
        # 0,1 among zeros and ones may be a list of states.
        plain = {text for text in self.counts if text.isdigit()}
        marked = self.readings.comma.keys() - plain
        is_coded = len(plain) <= _MOST_CODES and all(set(text.split(",")) <= plain for text in marked)
        self.lists = marked if is_coded else set()
        self.mark = "" if self.lists else self.readings.mark()


def _is_float(cell: object) -> bool:
    return isinstance(cell, float | np.floating)


def read_columns(
    raw: Mapping[str, pd.Series], decimal: str | None, usual_marks: str = ""
) -> tuple[dict[str, Column], list[str]]:
    """Clean every column, and note what that assumed. `usual_marks` are likely where the cells show no mark."""
    if decimal not in (None, ".", ","):
        raise InputError(f'decimal must be "." or ",", not {decimal!r}.')
    texts = {name: series for name, series in raw.items() if series.dtype.kind not in "iuf"}
    candidates = {name: series for name, series in texts.items() if series.dtype == object and decimal != ","}
    plain = {name: own for name, series in candidates.items() if (own := plain_decimals(series.tolist())) is not None}
    written = {name: _Cells(series) for name, series in texts.items() if name not in plain}
    marks = {cells.mark for cells in written.values() if cells.mark} | set("." * len(plain)) or set(usual_marks)
    columns, notes = {}, []
    for name, series in raw.items():
        said: list[str] = []
        if name in written:
            column = _from_text(written[name], decimal, marks, said)
        elif name in plain:
            column = Column(plain[name])
        else:
            column = Column(series.to_numpy(np.float64, copy=True, na_value=np.nan))
        columns[name] = _without_missing_codes(column, said) if column.is_numeric else column
        notes += [f"In column '{name}', {remark}" for remark in said]
    return columns, notes


def _from_text(cells: _Cells, decimal: str | None, marks: set[str], said: list[str]) -> Column:
    numbers, doubtful = _numbers(cells, decimal, marks, said)
    words = {text for text in cells.counts.keys() - numbers.keys() if text.lower() not in _MISSING_NUMBER}
    if not cells.is_factor and not words:
        return Column(np.array([numbers.get(text, math.nan) for text in cells.texts]))

    if numbers and not doubtful and (codes := _codes(numbers, words)):
        return _factor(cells, codes)
    numberlike = {*numbers, *doubtful, *cells.readings.point, *cells.readings.comma}
    if len(cells.counts) > 5:  # fewer could well be classes, such as 2n and 4n
        numberlike.update(filter(_WITH_UNIT.fullmatch, words))
    is_mostly_numbers = 2 * sum(cells.counts[text] for text in numberlike) >= sum(cells.counts.values())
    has_measurements = sum(not value.is_integer() for value in numbers.values()) > 2
    if not cells.is_factor and (is_mostly_numbers or has_measurements):
        kept = {text: spelled(value) for text, value in numbers.items()} | {text: UNREADABLE + text for text in words}
        fault = _WHICH_MARK if doubtful == words else _NOT_A_NUMBER
        return Column(np.array([kept.get(text, "") for text in cells.texts], object), fault=fault)
    return _factor(cells, _states(cells.counts, said))


def _numbers(cells: _Cells, decimal: str | None, marks: set[str], said: list[str]) -> tuple[dict[str, float], set[str]]:
    """The value of each text that is a number, and the texts that could be read in two ways."""
    readings, doubtful = cells.readings, set()
    mark = decimal or cells.mark
    if not mark:
        ambiguous = readings.ambiguous()
        # The other columns settle it only where they all use the very mark that is in question, or all use points.
        if marks == {","} and not any("." in text for text in ambiguous):
            mark, doubtful = ",", cells.lists
        elif marks == {"."} or not (marks or any("," in text for text in ambiguous)):
            mark, doubtful = ".", cells.lists
            if grouped := sorted(text for text in ambiguous if "," in text):
                said.append(f"the commas in {listing(grouped, 3)} were read as thousands separators.")
        else:
            mark, doubtful = ".", ambiguous | cells.lists
    values = readings.point if mark == "." else readings.comma
    return {text: value for text, value in values.items() if text not in doubtful} | cells.exact, doubtful


def _codes(numbers: dict[str, float], words: set[str]) -> dict[str, set[str]] | None:
    """Each text's states, if the column is a few whole-number codes and the words are sets of them."""
    states = {text: [value] for text, value in numbers.items()}
    for text in words:
        bracketed = _BRACKETED_CODES.fullmatch(text)
        parts = re.findall(r"\d", text) if bracketed else _ALTERNATIVES.split(text.replace(JOINER, "/"))
        if len(parts) < 2 or not all(part.strip().isdecimal() for part in parts):
            return None
        states[text] = list(map(float, parts))
        if max(states[text]) > 9 and not set(states[text]) <= set(numbers.values()):
            return None  # more likely a range or a fraction
    codes = {code for values in states.values() for code in values}
    if len(codes) > _MOST_CODES or not all(code.is_integer() for code in codes):
        return None
    return {text: set(map(spelled, values)) for text, values in states.items()}


def _states(counts: dict[str, int], said: list[str]) -> dict[str, set[str]]:
    """Each text's states."""
    alone = set(map(_folded, counts))
    states, divided = {}, []
    for text in counts:
        parts = [part.strip() for part in text.split(JOINER)]
        # Other separators also occur inside names, so they count only where a part is a state in its own right.
        others = [piece.strip() for part in parts for piece in _ALTERNATIVES.split(part)]
        if len(others) > len(parts) and all(others) and any(_folded(piece) in alone for piece in others):
            parts = others
            divided.append(text)
        states[text] = set(parts) - {""}
    if divided:
        said.append(f"each of {listing(sorted(divided), 3)} was read as several states, any of which may hold.")
    if vague := sorted(text for text in counts if text.lower() in _MISSING_NUMBER or SHEET_ERROR.fullmatch(text)):
        said.append(f"{listing(vague)} counts as a state. Leave those cells empty if it means missing.")
    usual = _usual_spellings(states, counts, said)
    return {text: {usual.get(part, part) for part in parts} for text, parts in states.items()}


def _folded(state: str) -> str:
    return plain_name(state).casefold().rstrip(".")


def _usual_spellings(states: dict[str, set[str]], counts: dict[str, int], said: list[str]) -> dict[str, str]:
    """Map states that differ only in case, underscores or a full stop to the commonest spelling."""
    uses: Counter[str] = Counter()
    for text, parts in states.items():
        for part in parts:
            uses[part] += counts[text]
    spellings = defaultdict(list)
    for state in uses:
        spellings[_folded(state)].append(state)
    usual: dict[str, str] = {}
    distinct = []
    for folded, variants in spellings.items():
        if len(variants) == 1:
            continue
        if len(folded) <= 2 and folded != "no":  # in short codes, such as the genotypes Aa and aa, case has meaning
            distinct += variants
        else:
            commonest = max(variants, key=lambda state: (uses[state], state.isascii(), -len(state), state))
            usual |= {state: commonest for state in variants if state != commonest}
    if usual:
        pairs = [f"{state}' as '{usual[state]}" for state in sorted(usual)]
        said.append(f"slight differences in spelling were ignored, to read {listing(pairs, 3)}.")
    if distinct:
        said.append(f"{listing(sorted(distinct), 6)} are different states. Spell them alike if they are the same.")
    return usual


def _factor(cells: _Cells, states: dict[str, set[str]]) -> Column:
    order: tuple[str, ...] = ()
    if cells.is_factor:
        # A level's own category fixes its place; levels seen only in polymorphic cells come last.
        # A rank that no species has still lies between its neighbours.
        unseen = {
            text: set(text.split(JOINER)) for text in cells.categories if cells.is_ranked and not is_missing(text)
        }
        known = unseen | states
        ranked = sorted((known[text] for text in cells.categories if text in known), key=len)
        order = tuple(dict.fromkeys(level for levels in ranked for level in sorted(levels)))
    coded = {text: joined(levels, order) for text, levels in states.items()}
    return Column(np.array([coded.get(text, "") for text in cells.texts], object), order, is_ranked=cells.is_ranked)


def _without_missing_codes(column: Column, said: list[str]) -> Column:
    """Trait databases write -999 for missing. It is taken so only where no other value comes near it."""
    low = column.values < -99
    if not low.any() or not np.isin(column.values[low], _MISSING_CODES).all():
        return column
    codes = " and ".join(map(spelled, np.unique(column.values[low]).tolist()))
    said.append(f"{codes} was read as missing, in {low.sum():,} of {len(low):,} rows.")
    return Column(np.where(low, np.nan, column.values))


def as_number(text: str) -> float | None:
    """A cleaned cell as a number. As in R, true is 1 and false is 0."""
    return {"": math.nan, "true": 1.0, "false": 0.0}.get(text.lower(), number(text, "."))
