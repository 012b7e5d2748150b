"""Match the names in a table to the tips of a tree."""

import bisect
import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from phylocause.data.cells import is_missing
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.tree import plain_name

NO_TIP = -1
_OTT_SUFFIX = re.compile(r" ott ?\d+$")
_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0*)?")
_SPECIES_HEADER = re.compile(
    r"(?:(?:tree|phylo|full) ?)?(?:species|spp?|taxon|taxa|tips?|otu|binomial|binomen|scientific|latin|animal|phylo)"
    r"(?: ?(?:names?|labels?|id))?|names?|labels?"
)
_MOST_SUGGESTIONS = 100


def heads_species(header: str) -> bool:
    """Whether a column with this header would usually hold species names."""
    return bool(_SPECIES_HEADER.fullmatch(plain_name(header.lstrip("#").replace(".", " ")).lower()))


def _loose_name(name: str) -> str:
    """A name without what is often added or lost: case, quotes, an Open Tree identifier, leading zeros."""
    name = plain_name(name).casefold().strip("'\"")
    if digits := _WHOLE_NUMBER.fullmatch(name):
        return digits[1]
    return _OTT_SUFFIX.sub("", name)


class TipFinder:
    """Finds the tip that a name means: by a synonym, as written, or else loosely."""

    def __init__(self, tips: Sequence[str], synonyms: Iterable[tuple[str, str]] = ()) -> None:
        self.tips = tips
        self._exact = {tip: position for position, tip in enumerate(tips)}
        self._synonyms: dict[str, set[int]] = {}
        for name, tip in synonyms:
            if self._by_spelling(tip) == NO_TIP:
                name, tip = tip, name
            if (position := self._by_spelling(tip)) != NO_TIP and plain_name(name) != plain_name(tip):
                self._synonyms.setdefault(_loose_name(name), set()).add(position)

    def _index(self, form: Callable[[str], str]) -> dict[str, int]:
        index: dict[str, int] = {}
        for position, key in enumerate(map(form, self.tips)):
            index[key] = NO_TIP if key in index else position
        return index

    @cached_property
    def _plain(self) -> dict[str, int]:
        return self._index(plain_name)

    @cached_property
    def _loose(self) -> dict[str, int]:
        return self._index(_loose_name)

    @cached_property
    def has_numbered_tips(self) -> bool:
        """Whether a number could be the name of a tip."""
        return bool(self._synonyms) or any(tip[0].isdigit() for tip in self.tips)

    def _by_spelling(self, name: str) -> int:
        if name in self._exact:
            return self._exact[name]
        position = self._plain.get(plain_name(name), NO_TIP)
        if position != NO_TIP:
            return position
        # Two Open Tree identifiers that differ mark homonyms.
        if _OTT_SUFFIX.search(plain_name(name)):
            position = self._loose.get(_loose_name(name), NO_TIP)
            return NO_TIP if _OTT_SUFFIX.search(plain_name(self.tips[position])) else position
        return self._loose.get(_loose_name(name), NO_TIP)

    def find(self, name: str) -> int:
        """The position of the tip, or NO_TIP."""
        if self._synonyms and (positions := self._synonyms.get(_loose_name(name))):
            if len(positions) > 1:
                tips = listing(self.tips[position] for position in sorted(positions))
                raise InputError(f"The synonyms give '{name}' more than one tip: {tips}. Keep one of them.")
            return next(iter(positions))
        return self._by_spelling(name)

    def knows(self, name: str) -> bool:
        return self.find(name) != NO_TIP

    def notes(self, names: Sequence[str], positions: Sequence[int]) -> list[str]:
        """What matching these names assumed."""
        synonyms: list[str] = []
        loose: list[str] = []
        for name, position in sorted({pair for pair in zip(names, positions, strict=True) if self._differs(*pair)}):
            pairs = synonyms if _loose_name(name) in self._synonyms else loose
            pairs.append(f"{name}' to '{self.tips[position]}")
        notes = [f"Synonyms matched {listing(synonyms)}."] if synonyms else []
        if loose:
            notes.append(f"Letter case, quotes, leading zeros or ott suffixes were ignored, to match {listing(loose)}.")
        return notes

    def _differs(self, name: str, position: int) -> bool:
        tip = self.tips[position]
        return position != NO_TIP and name != tip and plain_name(name) != plain_name(tip)


def dropped_notes(names: Sequence[str], tips: Sequence[str]) -> list[str]:
    """Notes on the names, one for each row, that have no tip, and on the tips that have no row."""
    notes = []
    if n_blank := sum(map(is_missing, names)):
        notes.append(
            f"{counted(n_blank, 'row')} without a species name {_was(n_blank)} dropped. "
            "To use a row, write its species in it."
        )
    if unknown := sorted({name for name in names if not is_missing(name)}):
        note = f"{counted(len(unknown), 'name')} in the table matched no tip and {_was(len(unknown))} dropped: "
        notes.append(f"{note}{listing(unknown, 10)}.{near_misses(unknown, tips)}")
    if tips:
        notes.append(f"{counted(len(tips), 'tip')} had no row and {_was(len(tips))} pruned: {listing(tips, 10)}.")
    return notes


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def _was(n: int) -> str:
    return "was" if n == 1 else "were"


def near_misses(names: Sequence[str], tips: Sequence[str]) -> str:
    """A sentence that offers tips spelled nearly as these names are, or nothing."""
    spelled = {plain_name(tip).casefold(): tip for tip in tips}
    # A typing slip spares the start or the end of a name, so only alphabetical neighbours need comparing.
    forwards, backwards = sorted(spelled), sorted(key[::-1] for key in spelled)
    pairs = []
    for name in names[:_MOST_SUGGESTIONS]:
        key = plain_name(name).casefold()
        nearby = {*_neighbours(key, forwards), *(other[::-1] for other in _neighbours(key[::-1], backwards))}
        extended = sorted(other for other in nearby if other.startswith(key + " ") or key.startswith(other + " "))
        if nearest := difflib.get_close_matches(key, nearby, n=1, cutoff=0.8) or extended:
            pairs.append(f"{spelled[nearest[0]]}' for '{name}")
    if not pairs:
        return ""
    return f" Did you mean {listing(pairs)}? Correct the names, or map them with synonyms= (--synonyms)."


def _neighbours(key: str, ordered: list[str]) -> list[str]:
    place = bisect.bisect(ordered, key)
    return ordered[max(place - 8, 0) : place + 8]
