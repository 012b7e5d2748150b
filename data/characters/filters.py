"""The entropy filter of Cserhati et al. (2020), and BDIST's relevance cut. An inapplicable cell counts as unscored."""

from dataclasses import asdict, dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd

from phylocause.data.characters.matrix import CharacterMatrix
from phylocause.data.characters.reading import MatrixLike, read_characters
from phylocause.graphs.errors import InputError

# So that a share which equals its limit is not judged by rounding error.
_SLACK = 1e-12


@dataclass(frozen=True)
class Limits:
    """None removes nothing."""

    taxon_limit: float | None = None
    character_limit: float | None = None
    entropy_limit: float | None = None
    relevance: float | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            most = np.inf if name == "character_limit" else 1
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= most):
                raise InputError(f"`{name}` is a share such as 0.25, not {value!r}.")

    def __str__(self) -> str:
        return (
            ", ".join(f"{name}={value:g}" for name, value in asdict(self).items() if value is not None) or "no limits"
        )

    def rows(self, cells: np.ndarray) -> np.ndarray:
        return np.flatnonzero(~_above((cells == 0).mean(axis=1), self.taxon_limit))

    def well_scored(self, cells: np.ndarray) -> np.ndarray:
        """Marks the characters that pass the limits on missing cells, given the rows that were kept."""
        scored = np.count_nonzero(cells, axis=0)
        is_rare = scored / len(cells) < (self.relevance or 0) - _SLACK
        return ~(_above(_missing_per_scored(cells), self.character_limit) | is_rare)

    def varied(self, cells: np.ndarray) -> np.ndarray:
        """Marks the characters that pass the limit on entropy."""
        if self.entropy_limit is None:
            return np.ones(cells.shape[1], bool)
        return _above(entropies(cells), self.entropy_limit)


def _above(values: np.ndarray, limit: float | None) -> np.ndarray:
    return values > (np.inf if limit is None else limit + _SLACK)


def _missing_per_scored(cells: np.ndarray) -> np.ndarray:
    scored = np.count_nonzero(cells, axis=0)
    with np.errstate(divide="ignore"):
        return (len(cells) - scored) / scored


def entropies(cells: np.ndarray) -> np.ndarray:
    """-sum(p ln p) / ln s over each character's s distinct scored cells, and 0 where s is under 2."""
    n, m = cells.shape
    ordered = np.sort(np.ascontiguousarray(cells.T), axis=1).ravel()
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    is_new[::n] = True
    starts = np.flatnonzero(is_new)
    is_scored = ordered[starts] > 0
    counts, column = np.diff(starts, append=n * m)[is_scored], starts[is_scored] // n
    share, distinct = counts / np.bincount(column, counts, m)[column], np.bincount(column, minlength=m)
    return np.bincount(column, -share * np.log(share), m) / np.log(np.maximum(distinct, 2))


def select(matrix: CharacterMatrix, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns that pass. Characters are judged among the taxa that were kept."""
    rows = limits.rows(matrix.cells)
    if len(rows) < min(2, len(matrix.taxa)):
        shares = (matrix.cells == 0).mean(axis=1)
        row = np.argsort(shares, kind="stable")[len(rows)]
        raise InputError(
            f"taxon_limit={limits.taxon_limit:g} leaves {'one' if len(rows) else 'no'} taxon. The next best scored, "
            f"'{matrix.taxa[row]}', lacks {shares[row]:.1%} of its cells. Raise the limit."
        )
    cells = matrix.cells[rows]
    is_scored, is_varied = limits.well_scored(cells), limits.varied(cells)
    if not is_scored.any():
        shares = (cells > 0).mean(axis=0)
        raise InputError(
            f"No character passes {replace(limits, taxon_limit=None, entropy_limit=None)}. The best scored, "
            f"'{matrix.characters[shares.argmax()]}', is scored in {shares.max():.1%} of the taxa. Loosen the limit."
        )
    if not (is_scored & is_varied).any():
        values = np.where(is_scored, entropies(cells), -1)
        raise InputError(
            f"No character passes entropy_limit={limits.entropy_limit:g}. The most varied of those left, "
            f"'{matrix.characters[values.argmax()]}', has entropy {values.max():.3g}. Lower the limit."
        )
    return rows, np.flatnonzero(is_scored & is_varied)


def removals(matrix: CharacterMatrix, limits: Limits) -> pd.DataFrame:
    """What the limits remove, each under the first that it fails, with the value that failed."""
    shares, cells = (matrix.cells == 0).mean(axis=1), matrix.cells[limits.rows(matrix.cells)]
    found = [
        ("taxon", matrix.taxa[row], "too many missing cells", shares[row], limits.taxon_limit)
        for row in np.flatnonzero(_above(shares, limits.taxon_limit))
    ]
    is_left, ratios = np.ones(cells.shape[1], bool), _missing_per_scored(cells)
    for reason, passes, values, limit in (
        ("too many missing cells", ~_above(ratios, limits.character_limit), ratios, limits.character_limit),
        ("low entropy", limits.varied(cells), entropies(cells), limits.entropy_limit),
        ("low relevance", limits.well_scored(cells), (cells > 0).mean(axis=0), limits.relevance),
    ):
        failing = np.flatnonzero(is_left & ~passes)
        found += [("character", matrix.columns[column].name, reason, values[column], limit) for column in failing]
        is_left &= passes
    return pd.DataFrame(found, columns=["kind", "name", "reason", "value", "limit"])


def entropy_filter(
    matrix: MatrixLike,
    *,
    taxon_limit: float | None = None,
    character_limit: float | None = None,
    entropy_limit: float | None = None,
) -> CharacterMatrix:
    """Remove poorly scored taxa, and then poorly scored or nearly constant characters. `.removed` lists them.

    Args:
        taxon_limit: The largest share of a taxon's cells that may be missing.
        character_limit: The most missing cells that a character may have for each scored one.
        entropy_limit: A character's entropy, from 0 to 1, must be above this.
    """
    whole, limits = read_characters(matrix), Limits(taxon_limit, character_limit, entropy_limit)
    return replace(whole.take(*select(whole, limits)), origin=(whole, limits))
