"""The tips below a branch, held as a view so that listing every clade of a ladder stays linear."""

from collections.abc import Iterator, Sequence, Set
from typing import Any


class Clade(Sequence[str]):
    """A read-only sequence of tip labels. It equals any list, tuple or set of the same labels."""

    __slots__ = ("_start", "_stop", "_tips")

    def __init__(self, tips: tuple[str, ...], start: int, stop: int) -> None:
        self._tips, self._start, self._stop = tips, start, stop

    def __len__(self) -> int:
        return self._stop - self._start

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self._start, self._stop)[index]
        return self._tips[chosen] if isinstance(chosen, int) else tuple(self._tips[i] for i in chosen)

    def __iter__(self) -> Iterator[str]:
        return iter(self._tips[self._start : self._stop])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Clade | list | tuple | Set):
            return NotImplemented
        return len(self) == len(other) and set(self) == set(other)

    def __hash__(self) -> int:
        return hash(frozenset(self))

    def __repr__(self) -> str:
        return f"Clade({self.name})"

    def __str__(self) -> str:
        return "; ".join(self)

    @property
    def span(self) -> tuple[tuple[str, ...], int, int]:
        """All the tree's tips, and the start and stop of this clade's among them."""
        return self._tips, self._start, self._stop

    @property
    def name(self) -> str:
        """A short name. The first and last tip have the clade's root as their common ancestor."""
        if len(self) <= 2:
            return " and ".join(self)
        return f"the clade of {self[0]} and {self[-1]} ({len(self):,} species)"
