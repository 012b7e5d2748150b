"""The share of characters in which two taxa differ (Robinson & Cavanaugh 1998)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from phylocause.data.characters.filters import Limits, select
from phylocause.data.characters.reading import MatrixLike, read_characters
from phylocause.data.names import counted
from phylocause.graphs.errors import InputError, listing

MOST_TAXA = 10_000
_WORDS_AT_ONCE = 100_000


def _packed(marks: np.ndarray) -> np.ndarray:
    """[word, taxon], with 64 characters in a word."""
    words = np.zeros((len(marks), -(-marks.shape[1] // 64) * 8), np.uint8)
    words[:, : -(-marks.shape[1] // 8)] = np.packbits(marks, axis=1)
    return np.ascontiguousarray(words.view(np.uint64).T)


def _count_overlaps(planes: list[np.ndarray]) -> np.ndarray:
    """For each pair of taxa, the characters at which both are marked in some plane. The first plane is the longest."""
    n_words, n = planes[0].shape
    counts, step = np.zeros((n, n), np.int32), max(_WORDS_AT_ONCE // (n_words * n), 1)
    for start in range(0, n, step):
        rows = slice(start, start + step)
        both = planes[0][:, rows, None] & planes[0][:, None, start:]
        for plane in planes[1:]:
            both[: len(plane)] |= plane[:, rows, None] & plane[:, None, start:]
        counts[rows, start:] = np.bitwise_count(both).sum(axis=0, dtype=np.int32)
    return np.maximum(counts, counts.T)


def compare(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distances, and the number of characters scored in both taxa. Where that is 0, the mean distance stands in."""
    # With the characters of many states first, the planes of the rarer states are short.
    n_states = np.frexp(np.bitwise_or.reduce(cells, axis=0))[1]
    cells = cells.take(np.argsort(-n_states), axis=1)
    planes = [_packed(cells[:, : (n_states > s).sum()] & np.uint32(1 << s) > 0) for s in range(n_states.max())]
    shared = _count_overlaps([_packed(cells > 0)])
    distances = (shared - _count_overlaps(planes) if planes else shared) / np.maximum(shared, 1)
    if not shared.all():
        distances[shared == 0] = distances.sum() / max(np.count_nonzero(shared) - len(shared), 1)
        np.fill_diagonal(distances, 0.0)
    return distances, shared


def checked_distances(cells: np.ndarray, taxa: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """As `compare`, but a pair with no character in common is refused."""
    if len(taxa) > MOST_TAXA:
        raise InputError(f"Distances are computed for at most {MOST_TAXA:,} taxa, not {len(taxa):,}. Take a subset.")
    distances, shared = compare(cells)
    if shared.all():
        return distances, shared
    scored, apart = np.diag(shared), shared == 0
    if not scored.all():
        names = listing(taxa[row] for row in np.flatnonzero(scored == 0).tolist())
        raise InputError(
            f"No character that is used is scored for {names}. Set taxon_limit= (--taxon-limit), or leave them out "
            "with matrix.subset(without=...) (--without)."
        )
    first, second = np.argwhere(apart)[0]
    others = f" (nor have {counted(int(apart.sum()) // 2 - 1, 'other pair')})" if apart.sum() > 2 else ""
    culprits, gaps = [], apart.sum(axis=1)
    while gaps.max() > 0:
        culprits.append(worst := np.lexsort((scored, -gaps))[0])
        gaps -= apart[worst]
        gaps[worst] = 0
    raise InputError(
        f"'{taxa[first]}' and '{taxa[second]}' have no scored character in common{others}, so they have no distance. "
        f"Set taxon_limit= (--taxon-limit), such as 0.5, or leave out {listing(taxa[row] for row in culprits)} with "
        "matrix.subset(without=...) (--without)."
    )


def by_taxon(values: np.ndarray, taxa: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(values, pd.Index(taxa, name="taxon"), list(taxa))


def character_distances(matrix: MatrixLike, *, relevance: float | None = None) -> pd.DataFrame:
    """For each pair of taxa, mismatches divided by the characters scored in both. Proximity is 1 minus this.

    Two cells match if they share a state, and states are unordered.

    Args:
        relevance: Use only the characters that are scored in at least this share of the taxa.

    Example:
        >>> import phylocause as pc
        >>> import pandas as pd
        >>> cells = {"ant": [0, 0, 0, 1], "bee": [0, 0, 1, 1], "cat": [1, 1, 1, 0], "dog": [1, 1, 0, 0]}
        >>> pc.character_distances(pd.DataFrame(cells).T).loc["ant"].to_dict()
        {'ant': 0.0, 'bee': 0.25, 'cat': 1.0, 'dog': 0.75}
    """
    matrix = read_characters(matrix)
    cells = matrix.cells if relevance is None else matrix.cells[:, select(matrix, Limits(relevance=relevance))[1]]
    return by_taxon(checked_distances(cells, matrix.taxa)[0], matrix.taxa)
